#!/usr/bin/env bash
# rewrite --fmt: the layout, what it keeps, and how it treats files.
. "$(dirname "$0")/harness.sh"

# formats INPUT OUTPUT: also, the output is formatted.
formats() {
    same "$("$REWRITE" --fmt - <<<"$1")" "$2"
    same "$("$REWRITE" --fmt - <<<"$2")" "$2"
}

test_spacing() {
    formats 'rule  r[priority = - 1]for F in[Add]{F(x,*xs,** _)[0]where not-x[1 : ]in[a*-b]=>-x}' \
        'rule r [priority=-1] for F in [Add] { F(x, *xs, **_)[0] where not -x[1:] in [a * -b] => -x }'
    formats 'op A(x,k:axis(x)=-1,n = int)[since=1]{let[a,*b]=s[::2]=>[a]if a not in b else(a)}' \
        'op A(x, k: axis(x) = -1, n=int) [since=1] { let [a, *b] = s[::2] => [a] if a not in b else (a) }'
    formats 'let n=-1 phase a  after b op B(x)[domain="a  #b"]pattern p(x){(x|A(x))as y when(y)}' \
        'let n = -1
phase a after b
op B(x) [domain="a  #b"]
pattern p(x) { (x | A(x)) as y when (y) }'
    formats 'rule when{when(when)-when when-when=>when}' 'rule when { when(when) - when when -when => when }'
}

test_a_body_on_several_lines_has_a_line_for_each_clause() {
    formats $'rule r {\nRelu(x) where a => x}' $'rule r {\n    Relu(x) where a => x\n}'
    formats $'rule r { Relu(\nx) where a let b\n= a => x }' \
        $'rule r {\n    Relu(x)\n    where a\n    let b = a\n    => x\n}'
}

test_long_lines_break_at_their_loosest_operator() {
    local name=a_name_that_takes_thirty_columns
    formats "def f(x) { where $name(x, x) and $name(x, x) and $name(x, x)
        => Concat(*[$name($name) + $name for i in x], axis=0) if x else $name if $name else x }" \
        "def f(x) {
    where $name(x, x) and $name(x, x)
          and $name(x, x)
    => Concat(*[$name($name)
                + $name
                for i in x], axis=0) if x
       else $name if $name
       else x
}"
}

test_comments_stay_where_they_are() {
    formats $'\n\n# Top. \n\n\n  ## Doc.\nrule r { # Brace.\n\nAdd(x,   # Left.\n# Right.\ny)\n\n\n# Why.\n=> x\n# Last.\n\n} ## No doc.\n\n# End.\n\n' \
        '# Top.

## Doc.
rule r { # Brace.
    Add(x,   # Left.
        # Right.
        y)

    # Why.
    => x
    # Last.
} ## No doc.

# End.'
}

test_the_library_means_the_same_after_any_layout() {
    cp -r "$ROOT/rules" .
    expect 0 --list --no-db --rules rules --format json
    sed 's/"line": [0-9]*//' out >before
    # A comment after every bracket and comma puts each of them at the end of a line.
    find rules -name '*.rules' -exec sed -i '/[#"]/! s/[][(),]/& # c\n/g' {} +
    local comments
    comments=$(cat rules/*/*.rules | grep -c '#')
    expect 0 --fmt rules
    expect 0 --fmt --check rules
    same "$(cat rules/*/*.rules | grep -c '#')" "$comments"
    expect 0 --list --no-db --rules rules --format json
    sed 's/"line": [0-9]*//' out | cmp - before
}

test_code_stays_within_100_columns() {
    cp -r "$ROOT/rules" "$ROOT/tests/verdicts" .
    expect 0 --fmt rules verdicts
    expect 0 --fmt --check rules verdicts
    same "$(grep -rhE --include='*.rules' '^[^#]{101}' rules verdicts)" ''
}

test_check_changes_nothing() {
    echo 'rule r{-x=>x}' | tee a.rules >copy
    echo 'rule s { -x => x }' >b.rules
    expect 1 --check --fmt .
    same "$(cat out)" './a.rules is not formatted'
    expect 1 --fmt --check a.rules b.rules --format json
    same "$(cat out)" '{"changed": ["a.rules"]}'
    cmp a.rules copy
}

test_a_syntax_error_leaves_every_file_alone() {
    echo 'rule r{-x=>x}' | tee a.rules >copy
    echo 'rule s { -x => }' >b.rules
    expect 2 --fmt a.rules b.rules
    has err 'b.rules:1:16: error'
    cmp a.rules copy
    expect 2 --fmt - <b.rules
    same "$(cat out)" ''
    expect 2 --fmt missing.rules
}

test_a_file_keeps_its_link_its_mode_and_its_line_ends() {
    printf '\xef\xbb\xbfrule r{\r\n-x=>x}' >a.rules
    chmod 640 a.rules
    ln -s a.rules link.rules
    expect 0 --fmt link.rules
    [[ -L link.rules ]]
    same "$(stat -c %a a.rules)" 640
    printf '\xef\xbb\xbfrule r {\r\n    -x => x\r\n}\r\n' | cmp - a.rules
    local inode
    inode=$(stat -c %i a.rules)
    expect 0 --fmt a.rules
    same "$(stat -c %i a.rules)" "$inode"
    same "$(ls | xargs)" 'a.rules err link.rules out'
}

run_tests
