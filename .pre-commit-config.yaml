repos:
  - repo: local
    hooks:
      - id: self-test
        name: twogate self-test
        entry: ./gates.sh
        language: system
        pass_filenames: false
        exclude: ^(docs/|plugin/test/|CHANGELOG\.md$|LICENSE-)
      - id: workflow-self-test
        name: workflow self-test
        entry: plugin/test/run.sh
        language: system
        pass_filenames: false
        files: ^plugin/(workflows|test)/
