# Small models and rules for the suites of the command and the database. They go with --only, so
# that no test depends on what the library holds.

# model FILE SIGNATURE BODY [OPSET]
model() {
    printf '<ir_version: 10, opset_import: ["" : %s]>\ng %s {\n%s\n}\n' "${4:-18}" "$2" "$3" >"$1"
}

# m.onnxtxt; my.rules, which takes it from five nodes to two; and wrong.rules.
fixtures() {
    model m.onnxtxt '(float[2,3] x) => (float[2,3] y)' \
        'a = Neg(x) b = Neg(a) c = Abs(b) d = Abs(c) y = Sin(d)'
    cat >my.rules <<'END'
## Two negations cancel.
rule my_neg [tags=["mine"]] { Neg(Neg(x)) => x }
rule my_abs [tags=["mine"]] { Abs(Abs(x)) => Abs(x) }
END
    echo 'rule abs_goes { Abs(x) => x }' >wrong.rules
}

MINE=(--rules my.rules --only mine --unchecked)

# chain FILE PAIRS: so many pairs of negations, one after another.
chain() {
    model "$1" '(float[2] v0) => (float[2] y)' "$(awk -v n="$(($2 * 2))" 'BEGIN {
        for (i = 1; i <= n; i++) printf "v%d = Neg(v%d)\n", i, i - 1; printf "y = Sin(v%d)", n }')"
}

# sql QUERY [DATABASE]
sql() {
    sqlite3 "${2:-rules.db}" "$1"
}

# json PATH: a member of the JSON report in `out`.
json() {
    sqlite3 :memory: "select json_extract(cast(readfile('out') as text), '\$.$1')"
}

absent() {
    [[ ! -e $1 ]] || fail "$1 exists"
}
