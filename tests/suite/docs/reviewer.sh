#!/bin/sh
# A stub reviewer: approves the prompt on stdin, in the response format that the prompt requests.
prompt=$(cat)
extract_section() { printf '%s\n' "$prompt" | sed -n "/^===== BEGIN $1 /,/^===== END $1 /p" | grep -v '^====='; }
format_json_strings() { sed 's/.*/"&"/' | tr '\n' ',' | sed 's/,$//'; }
paths=$(extract_section 'CHANGED PATHS' | sed 's/ (.*//' | format_json_strings)
settled=$(extract_section FINDINGS | sed -n 's/^\(F[0-9]*\), from .*/\1/p' | format_json_strings)
case $prompt in
*'Review the change below'* | 'Review the change again'*)
    printf '{"pass": true, "findings": [], "detail": "It holds.", "reviewed_paths": [%s]}' "$paths"
    ;;
*'Judge the '*)
    printf '{"verdict": "approve", "summary": "It holds.", "blocking": [], "plan_deviations": [], "nits": [], '
    printf '"settled": [%s], "reviewed_paths": [%s]}' "$settled" "$paths"
    ;;
*) printf '{"holds": true}' ;;
esac
