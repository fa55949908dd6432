#!/bin/sh
# Checks each workflow's syntax, tests it against mocked primitives, and lints it.
# Requires Node.js 26 and npm.
set -eu
cd "$(dirname "$0")/.."

node --test test/workflows.test.mjs

eslint_version=10.17.0
install_dir=$PWD/../target/eslint-$eslint_version
[ -x "$install_dir/node_modules/.bin/eslint" ] ||
  npm install --prefix "$install_dir" --loglevel error --no-audit --no-fund --ignore-scripts "eslint@$eslint_version" @eslint/js@10.0.1
NODE_PATH=$install_dir/node_modules "$install_dir/node_modules/.bin/eslint" --config test/eslint.config.mjs --max-warnings 0 workflows test
