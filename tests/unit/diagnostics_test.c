// What the rule compiler says about wrong files.
#include "language/code.h"
#include "tests/support/compile.h"
#include "tests/support/unit.h"

// Each text has exactly one mistake, which must give exactly one error.
typedef struct Case {
    const char *text, *message;
} Case;

#define RULE(body) "rule r { " body " }"
#define WHERE(condition) RULE("Neg(x) where " condition " => x")
#define GIVES(result) RULE("Transpose(x, perm=p) => " result)
#define MATCHES(pattern) RULE(pattern " => x")
#define FLAGS(flags) "rule r [" flags "] { Neg(x) => x }"

static bool gives_one_error(const char *text, const char *message) {
    Arena arena = {0};
    Library *library = library_new(&arena);
    Compiled result = compile_text(library, text);
    bool right = !result.sound && result.errors == 1 && strstr(result.messages, message) &&
                 library->rules.count == 0 && library->ops->by_id.count == OP_CODE_COUNT;
    if (!right)
        print_error("%.200s\nwanted: %s\n%.600s\n", text, message, result.messages);
    arena_free(&arena);
    return right;
}

static void check_cases(const Case *cases, int count) {
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += !gives_one_error(cases[i].text, cases[i].message);
    assert_int_equal(wrong, 0);
}

TEST(syntax) {
    static const Case cases[] = {
        {"rul r { Neg(x) => x }", "1:1: error: expected an item, such as 'rule' or 'op', not "
                                  "'rul'; did you mean 'rule'?"},
        {"rule { Neg(x) => x }", "expected a name, not '{'"},
        {"rule [real] r { Neg(x) => x }", "the flags follow the name"},
        {"rule r: Neg(x) => x", "an item's body goes in braces"},
        {"op A(x) [domain=com.example] { => x }", "not '.'; a string takes double quotes"},
        {"phase mine after", "as in 'phase mine after main'"},
        {WHERE("true | false"), "write 'or'"},
        {"rule r { Neg(x) => x", "1:21: error: expected '}' after this"},
        {"rule r { Neg(x) => x } }", "expected an item, such as 'rule' or 'op', not '}'"},
        {"def f { => 1 }", "expected '(', not '{'"},
        {"inplace I { Neg(x) => x }", "expected 'aliases' or 'modifies', not 'x'"},
        {"inplace I { Neg(x) => aliase x }", "did you mean 'aliases'?"},
        {RULE("Neg(x) => aliases x"), "only an 'inplace' item aliases or modifies"},
        {RULE("Neg(x) -> x"),
         "1:17: error: expected 'where', 'when', 'let' or '=>', not '->'; the"},
        {RULE("Neg(x)"), "every item ends with '=>'"},
        {RULE("Neg(x => x"), "expected ',' or ')', not '=>'"},
        {RULE("Neg(x) => "), "expected an expression, not '}'"},
        {RULE("Neg(x) => x where true"), "clauses go before '=>'"},
        {RULE("Neg(x) if rank(x) > 0 => x"), "a condition on the whole item starts with 'where'"},
        {RULE("Neg(x) wher true => x"), "did you mean 'where'?"},
        {RULE("Neg(x) n = 1 => x"), "a definition starts with 'let'"},
        {RULE("Neg(x) as y * 2 => x"), "'as' binds loosest"},
        {RULE("Neg(x) => x;"), "nothing is needed between clauses"},
        {RULE("Neg(x) => x ** 2"), "a power is Pow(x, y)"},
        {RULE("Neg(x) => x @ x"), "MatMul(a, b)"},
        {"// a comment\n" MATCHES("Neg(x)"), "a comment starts with '#'"},
        {WHERE("rank(x) = 2"), "equality is '=='"},
        {WHERE("0 < rank(x) < 3"), "comparisons do not chain"},
        {WHERE("1 == 1 not in [1]"), "comparisons do not chain"},
        {WHERE("true, false"), "join conditions with 'and'"},
        {"rule a-b { Neg(x) => x }", "a name has only letters"},
        {WHERE("true && false"), "write 'and'"},
        {WHERE("!const(x)"), "write 'not'"},
        {WHERE("x.shape == []"), "write shape(x)"},
        {WHERE("rank(x) in (1, 2)"), "there are no tuples"},
        {WHERE("all([i for i in [1] for j in [2]])"), "with one 'for'"},
        {WHERE("'a' == 'a'"), "strings take double quotes"},
        {WHERE("\"a == 1"), "this string has no closing quote"},
        {WHERE("\"\\q\" == \"\""), "the escapes in a string are"},
        {WHERE("\u201Ca\u201D == 1"), "quote"},
        {WHERE("0x10 > 1"), "'0x10' is not a number"},
        {WHERE("1.5f > 1"), "'1.5f' is not a number"},
        {WHERE("$a"), "unexpected character '$'"},
        {WHERE("9223372036854775808 > 0"), "does not fit in 64 bits"},
        {WHERE("1e999 > 0"), "too large for a float64"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(alternatives_and_named_patterns) {
    static const Case cases[] = {
        {RULE("Neg(x + b | x) => x + b"), "with `x`: this is left out here; ask given"},
        {RULE("Neg(x + b | x) where rank(b) == 1 => x"), "this is left out here"},
        {RULE("Neg(x) | x => x"), "with `x`: a pattern must start with an op"},
        {RULE("Neg(x + b | x) where given(b) and not given(b) => x"), "can never match"},
        {"pattern p(x) { Neg(p(x)) }", "'p' cannot be defined through itself"},
        {"pattern p(x) { Negg(x) }", "1:16: error: unknown op 'Negg'"},
        {"pattern p(x) { Neg(x) where rank(y) == 1 }", "unknown name 'y'"},
        {"pattern p(*xs) { Sum(*xs) }", "by its name alone"},
        {"pattern p(x) { Neg(x) }" MATCHES("p(x, x)"), "'p' takes 1 argument"},
        {"pattern p(x, y) { x + y }" MATCHES("p(x)"), "'p' needs a pattern for 'y'"},
        {"pattern p(x) { Neg(x) }" RULE("Abs(x) => p(x)"), "it can only be matched"},
        {"pattern p(x) { Neg(x) as y }" RULE("p(x) => y"), "unknown name 'y'"},
        {"pattern p(x) { x | -x } pattern q(x) { p(p(p(p(x)))) }" MATCHES("Abs(q(q(q(x))))"),
         "more than 1024 cases"},
        {MATCHES("x + \"\""), "only an optional input"},
        {MATCHES("Conv(x, \"\", b)"), "this operand of Conv cannot be left out"},
        {"op A(x, *ys) { => x }" RULE("Neg(x) => A(x, \"\", x)"), "never asks given(...)"},
        {RULE("Max(*[-x for x in xs if true]) => xs[0]"), "a run with a pattern is"},
        {RULE("Max(*[-x | x for x in xs]) => xs[0]"), "can hold no alternatives"},
        {RULE("Max(*[-x for x in xs], *_) => xs[0]"), "must be the only run"},
        {RULE("Max(*[-y for x in xs]) => xs[0]"), "the run's pattern lacks 'x'"},
        {RULE("Max(*[-x for x in xs]) + Max(*xs) => xs[0]"), "cannot name it again"},
        {RULE("Max(*[-x for x in xs]) => x"), "unknown name 'x'"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(clauses_phases_and_tests) {
    static const Case cases[] = {
        {"op A(x) { when uses(x) == 1 => x }", "an op cannot have one"},
        {"op A(x) { => valid(-x) }", "it can stand only in a rule"},
        {"op A(x)", "an op needs its meaning"},
        {RULE("Neg(x) let a, b = 3 => x"), "what is unpacked must be a list"},
        {RULE("Neg(x) let [*a, *b] = [3] => x"), "only one name can have a '*'"},
        {"rule r for F, G in [[Neg]] { F(x) => x }", "each value must be a list of 2"},
        {"let a = b let b = a", "are defined through each other"},
        {"let a = [1][2]", "this has no value"},
        {FLAGS("phase=soon"), "unknown phase 'soon'"},
        {"phase a after b phase b before a", "are defined through each other"},
        {"phase a beside main", "expected 'before' or 'after'"},
        {FLAGS("allow=[\"all\"]"), "there is no warning 'all'"},
        {"inplace F_I for F in [Neg] { F(x) => modifies x } inplace NegI { Neg(x) => modifies x }",
         "'NegI' is already defined"},
        {"test r(x: float32) { -x => x }", "there is no rule 'r'"},
        {MATCHES("Neg(x)") "test r(x) { -x => x }", "an input has a type"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(names) {
    static const Case cases[] = {
        {MATCHES("Transpos(x)"), "1:10: error: unknown op 'Transpos'; did you mean 'Transpose'?"},
        {MATCHES("Conformer(x, y)"), "unknown op 'Conformer'; declare your own as op Conformer("},
        {MATCHES("-max(x, y)"), "a pattern matches only ops; did you mean 'Max'?"},
        {MATCHES("grad(Neg(x), x, g)"), "declare op FGrad(g, x)"},
        {MATCHES("Matmul(x, y)"), "did you mean 'MatMul'?"},
        {MATCHES("neg(x)"), "did you mean 'Neg'?"},
        {MATCHES("Transpose(x, prem=p)"),
         "Transpose has no parameter 'prem'; did you mean 'perm'?"},
        {MATCHES("Transpose(x, order=p)"), "no parameter 'order'; it is Transpose("},
        {GIVES("Concat(x, x, axes=0)"), "did you mean 'axis'?"},
        {RULE("Neg(input) => inptu"), "unknown name 'inptu'; did you mean 'input'?"},
        {WHERE("rnak(x) == 1"), "unknown function 'rnak'; did you mean 'rank'?"},
        {WHERE("True"), "did you mean 'true'?"},
        {WHERE("dtype(x) == float"), "did you mean 'float32'?"},
        {WHERE("rank == 1"), "'rank' is a function"},
        {WHERE("rank(_) == 1"), "'_' binds nothing"},
        {WHERE("all([true for i in [1]]) and i == 1"), "unknown name 'i'"},
        {GIVES("x(p)"), "'x' cannot be called"},
        {GIVES("Constant(value=1)"), "tensor(v, dtype)"},
        {RULE("Neg(x) let pi = 3 => x"), "'pi' is a constant"},
        {GIVES("Pad(x, pads=p, mode=\"reflekt\")"), "'mode' cannot be \"reflekt\"; it is one of"},
        {MATCHES("Neg(x)") "\n" MATCHES("Abs(x)"),
         "2:6: error: 'r' is already defined at t.rules:1"},
        {"def rank(t) { => 1 }", "'rank' is built in"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(kinds) {
    static const Case cases[] = {
        {WHERE("x"), "a condition must be true or false, but this is a tensor"},
        {WHERE("not Equal(x, 0)"), "a condition must be true or false"},
        {WHERE("[n > 1 for n in shape(x)]"), "use all(...) or any(...)"},
        {WHERE("sorted([1], reverse=true)"), "sorted takes no keywords; reversed(sorted(xs))"},
        {WHERE("shape(x) < 2"), "'<' cannot take a list of integers and an integer"},
        {WHERE("[d > 0 for d in shape(x)]"), "use all(...)"},
        {WHERE("x == 0"), "'==' cannot take a tensor and an integer; use Equal(a, b)"},
        {WHERE("x > 0"), "use Greater(a, b)"},
        {WHERE("shape(x) == 1"), "'==' cannot take a list of integers and an integer"},
        {WHERE("dtype(x) == \"float32\""), "cannot take a dtype and a string"},
        {WHERE("dtype(x) in [1, 2]"), "'in' cannot take a dtype and a list of integers"},
        {WHERE("1 in rank(x)"), "'in' cannot take"},
        {WHERE("shape(x) + 1 == []"), "'+' cannot take a list of integers and an integer"},
        {WHERE("shape(x)[0.5] == 1"), "an index must be an integer, but this is a float"},
        {WHERE("shape(x)[rank(x) / 2] == 1"), "an index must be an integer"},
        {WHERE("len(x) == 1"), "the argument of len must be a list, but this is a tensor"},
        {WHERE("rank(x, x) == 1"), "rank takes 1 argument, not 2"},
        {WHERE("range() == []"), "range takes 1 to 3 arguments, not 0"},
        {WHERE("max(x, 1) == 1"), "but this is a tensor; values(t)[0] reads a constant"},
        {WHERE("min(1) == 1"), "must be a list of numbers"},
        {GIVES("sqrt(x)"), "ops such as Sqrt"},
        {GIVES("x[0]"), "what is indexed must be a list, but this is a tensor"},
        {GIVES("x % 2"), "use Mod(a, b)"},
        {GIVES("-p"), "what is negated must be"},
        {GIVES("Concat(x, axis=p)"), "'axis' of Concat must be an integer, but this is a list"},
        {GIVES("Concat(x, axis=0.5)"), "must be an integer, but this is a float"},
        {GIVES("Concat([x, x], axis=0)"), "spread operands with *"},
        {GIVES("Transpose(x, perm=0)"), "put it in brackets"},
        {GIVES("Transpose(x, perm=[0, 1.5])"), "1:56: error: each item of 'perm' of Transpose"},
        {GIVES("Transpose(x, perm=x)"), "must be a list of integers, but this is a tensor"},
        {GIVES("Cast(x, to=\"int32\")"), "write it without quotes"},
        {GIVES("Transpose(x, **p)"), "what follows '**' must be a set of parameters"},
        {GIVES("Split(x, split=p) + 1"), "'+' cannot take a list of tensors"},
        {GIVES("0"), "the replacement must be a tensor, but this is an integer; tensor(v, dtype)"},
        {GIVES("x if rank(x) > 0 else p"), "1:56: error: the replacement must be a tensor"},
        {GIVES("Split(x, split=p)"), "pick one with [i]"},
        {GIVES("Neg(x) as y"), "here, use 'let'"},
        {GIVES("grad(Neg(x), x, x)"), "only in an 'op'"},
        {RULE("[Neg(x), Abs(x)] => x"), "must be a list of tensors"},
        {RULE("[Neg(x), Abs(x)] => [x]"), "the pattern has 2 results, but this has 1"},
        {"inplace I { Concat(*xs, **_) => modifies xs }", "what is modified must be a tensor"},
        {"inplace I { Split(w, **_) => modifies [w, w] }", "written over one operand"},
        {"inplace I { Concat(x, y, **_) => aliases [x, y] }", "a view is of one operand"},
        {"inplace I { Neg(x) => modifies out }", "not the result"},
        {"inplace I { [Neg(x), Abs(x)] => modifies x }", "matches a single op"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(calls) {
    static const Case cases[] = {
        {GIVES("Add(x)"), "too few operands for Add("},
        {GIVES("Neg(x, x)"), "too many operands for Neg("},
        {GIVES("Transpose(x, p)"), "too many operands for Transpose("},
        {GIVES("Neg(*[x], x, x)"), "too many operands"},
        {GIVES("Concat(x, x)"), "Concat needs 'axis'"},
        {GIVES("Reshape(x, x, shape=p)"), "'shape' is given twice"},
        {GIVES("Concat(axis=0, x)"), "a positional argument cannot follow keywords"},
        {RULE("Concat(x, axis=k, **rest) => Concat(x, **rest)"), "Concat needs 'axis'"},
        {MATCHES("MatMul(x)"), "too few operands"},
        {MATCHES("Neg(x, y)"), "too many operands"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(patterns) {
    static const Case cases[] = {
        {MATCHES("x"), "a pattern must start with an op"},
        {MATCHES("Reshape(x)"), "'shape' has no default, so this Reshape matches nothing"},
        {MATCHES("Concat(x, axis=rank(x))"), "a parameter matches a name or a constant"},
        {MATCHES("Transpose(x, perm=[a, 1])"), "a parameter matches a name or a constant"},
        {MATCHES("Concat(x, axis=[1])"), "'axis' of Concat must be an integer"},
        {MATCHES("Concat(x, axis=1 // 0)"), "this has no value"},
        {MATCHES("Concat(x, axis=x)"), "'x' is an integer here, but a tensor earlier"},
        {MATCHES("x + [1]"), "a constant operand in a pattern must be a number"},
        {MATCHES("x + Neg"), "'Neg' is an op"},
        {MATCHES("x + out"), "'out' names the result of the whole pattern"},
        {MATCHES("Not(x < 0)"), "Less(a, b)"},
        {MATCHES("Neg(sqrt(x))"), "'sqrt' is a function, and a pattern matches only ops"},
        {MATCHES("Neg(x) if true else Abs(x)"), "alternatives are written P | Q"},
        {MATCHES("Neg(Split(x, **_))"), "Split stands for a list"},
        {MATCHES("Neg(x)[1]"), "Neg has no such output"},
        {MATCHES("Split(x, **_)[-1]"), "counts from 0"},
        {MATCHES("Max(*Neg(x))"), "Neg has one output"},
        {MATCHES("Transpose(x, **a, **b)"), "one '**'"},
        {MATCHES("Neg(x as y as z)"), "two names already"},
        {RULE("[Neg(x), Abs(y)] => [x, y]"), "must be joined"},
        {RULE("[Concat(x, axis=k), Concat(y, axis=k)] => [x, y]"), "must be joined"},
        {"rule r for F in [] { F(x) => x }", "a 'for' needs a list"},
        {"rule r for F in [1] { F(x) => x }", "it is not an op"},
        {"rule r for F in [Neg, Neg] { F(x) => x }", "Neg is listed twice"},
        {"rule r for F in [Neg, Sigmod] { F(x) => x }", "did you mean 'Sigmoid'?"},
        {"rule r for F in [Neg, Add, Mul] { F(x) => x }", "with F = Add: too few operands"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(flags) {
    static const Case cases[] = {
        {FLAGS("rael"), "unknown flag 'rael'; did you mean 'real'?"},
        {FLAGS("commutative"), "unknown flag 'commutative'; the flags are real, "},
        {FLAGS("real, real"), "'real' is given twice"},
        {FLAGS("real=false"), "'real' takes no value"},
        {FLAGS("priority"), "'priority' needs a value"},
        {FLAGS("priority=1.5"), "'priority' must be an integer"},
        {FLAGS("priority=99999999999"), "out of range"},
        {FLAGS("tags=\"a\""), "put it in brackets"},
        {FLAGS("tags=[\"a,b\"]"), "a tag is one word"},
        {FLAGS("mandatory, off"), "a mandatory rule cannot be off"},
        {FLAGS("domain=\"a\""), "'domain' is a flag of an op"},
        {FLAGS("1"), "a flag is a name"},
        {"op F(x) [real] { => x }", "'real' is a flag of a rule"},
        {"op F(x) [since=9, domain=\"a\"] { => x }", "with no 'domain'"},
        {"op F(x) [inputs=[\"k\"]] { => x }", "F has no attribute 'k'"},
        {"op F(x, a=1, b=1) [inputs=[\"b\", \"a\"]] { => x }", "in the order of the parameters"},
        {"op F(*xs, a=1) [inputs=[\"a\"]] { => xs }", "no input can follow *xs"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(definitions) {
    static const Case cases[] = {
        {"op Neg(x) { => 0 - x }", "there is already an op Neg; give this one another name, and if "
                                   "files spell it so, add [domain=\"...\", name=\"Neg\"]"},
        {"op F(x) { => x }\nop F(x) { => -x }", "already an op F, at t.rules:1"},
        {"op F(x) [name=\"Neg\"] { => x }", "in files, Neg already means the op Neg"},
        {"op F(x) [domain=\"a\"] { => x } op G(x) [domain=\"a\", name=\"F\"] { => x }",
         "a.F already means the op F"},
        {"op F(a=1, x) { => x }", "the order of parameters"},
        {"op F(x, x) { => x }", "'x' names two parameters"},
        {"op F(x, 1) { => x }", "a parameter is x, *xs or name=default"},
        {"op F(x, a=[\"s\"]) { => x }", "an attribute is a number"},
        {"op F(x, a=rank(x)) { => x }", "a default cannot read variables"},
        {"op F(x, a: axle = 0) { => x }", "this is not a type; the types are int, "},
        {"op F(x, a: flag = 2) { => x }", "does not suit its type: a must be 0 or 1"},
        {"op F(x, a: count = -1) { => x }", "a must be from 0 to"},
        {"op F(x, a: axis = []) { => x }", "a must be an integer"},
        {"op F(x, a: one_of(\"b\") = \"c\") { => x }", "does not suit its type"},
        {"op F(x, a: one_of(1)) { => x }", "one_of lists strings"},
        {"op F(x, a: axis(y)) { => x }", "F has no operand 'y'"},
        {"op F(a: axis) { => tensor(a, int64) }", "F has no operand, so it has no axes"},
        {"op F(x, a: flag(x)) { => x }", "'flag' takes no arguments"},
        {"op F(x, a: axes_or_all(unless=b), b=0) { => x }", "F has no flag 'b'"},
        {"op F(x, a: axes_or_all(unless=b), b: flag) [inputs=[\"b\"]] { => x }",
         "cannot be an input"},
        {"op F(x) [window=[\"x\"]] { => x }", "a window needs an attribute 'auto_pad'"},
        {"op F(x, axis=0) [since=9] { => x }", "declare 'axis: axis'"},
        {"def f(a: flag = 0) { => a }", "only an op's attributes have types"},
        {"op F(x) { => rank(x) }", "an op's result must be a tensor"},
        {"op F(g, x) { => grad(Exp(x), -x, g) }", "one of the op's operands"},
        {"op F(x, n=int) { => x }" GIVES("F(x)"), "F needs 'n'"},
        {"op F(x) { => F(x) }", "'F' cannot be defined through itself"},
        {"def f(x) { => f(x) }", "'f' cannot be defined through itself"},
        {"def f(x) { => g(x) } def g(x) { => f(x) }", "are defined through each other"},
        {"op F(x) { => f(x) } def f(x) { => F(x) }", "are defined through each other"},
        {"op F(x) { => f(F, x) } def f(G, x) { => G(x) }", "through itself"},
        {"def never_called(x) { => y }", "unknown name 'y'"},
        {"def f() { => out }" GIVES("f()"), "a def sees only its parameters"},
        {"def f(a) { => a }" GIVES("f()"), "'f' needs a value for 'a'"},
        {"def f(a) { => a }" GIVES("f(x, x)"), "'f' takes 1 argument, not 2"},
        {"def f(a, like=1) { => a }" GIVES("f(x, lkie=2)"), "did you mean 'like'?"},
        {"def f(a) { => a }" GIVES("f(x, a=x)"), "'a' is given twice"},
        {"def f(t) { => Neg(t) }\n" GIVES("f(p)"), "2:34: error: in 'f' (t.rules:1): an operand"},
        {"def f(t) { => grad(t, t, t) }" GIVES("f(x)"), "only in an 'op'"},
        {"def f(t) { => t }" MATCHES("f(x)"), "a pattern matches only ops"},
        // What depends on a broken item is not blamed.
        {"op F(x) { => }" MATCHES("F(x)"), "expected an expression"},
        {"def f(x) { => y }" GIVES("f(f(x))"), "unknown name 'y'"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(a_variable_that_looks_like_a_constant_is_doubted) {
    static const Case cases[] = {
        {MATCHES("ReduceSum(x, keepdims=False)"), "did you mean false?"},
        {MATCHES("Cast(x, to=float)"), "did you mean float32?"},
        {MATCHES("Cast(x, to=flaot16)"), "did you mean float16?"},
        {MATCHES("Pad(x, pads=_, mode=edge)"), "did you mean \"edge\"?"},
        {MATCHES("x * Inf"), "'Inf' is a variable, which matches anything; did you mean inf?"},
        {MATCHES("Max(x, in2, input2, pool, half, float_x)"), NULL},
    };
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Compiled result = compile_text(library_new(&arena), cases[i].text);
        require(result.sound && result.warnings == (cases[i].message != NULL));
        if (cases[i].message)
            assert_contains(result.messages, cases[i].message);
    }
    arena_free(&arena);
}

#define OP(result) "op A(x, y) { => " result " }"
#define ELEMENT(element) OP("tensor(" element " for i in ndindex(shape(x)))")

TEST(elements) {
    static const Case cases[] = {
        {GIVES("tensor(x[i] for i in ndindex(shape(x)))"), "only the body of an 'op' can define"},
        {OP("x[0]"), "what is indexed must be a list"},
        {OP("sum(x[i] for i in ndindex(shape(x)))"), "it must stand within tensor("},
        {OP("Concat(*[x for i in ndindex(2)], axis=0)"), "ndindex stands only in tensor, sum"},
        {OP("tensor(x[i] for i in ndindex(3) if i[0] > 0)"), "it takes no filter"},
        {OP("tensor(x[i] for i in ndindex(1.5))"), "a shape must be"},
        {ELEMENT("i[0]"), "an element must be a tensor"},
        {ELEMENT("x[0.5]"), "an index must be"},
        {ELEMENT("Exp(x[i] if i[0] > 0 else 0)"), "each branch of an element must be a tensor"},
        {ELEMENT("x[i] if x[i] == y[i] else y[i]"), "elements are compared with ops such as Equal"},
        {ELEMENT("x[i] if const(y) else y[i]"), "an element cannot call const"},
        {ELEMENT("Exp(tensor(x[j] for j in ndindex(2)))"), "name it with 'let' first"},
        {"op Transpose(x, perm) [primitive] { => x }", "the primitive is Transpose(data, perm)"},
        {"op Fresh(x) [primitive] { => x }", "the primitive Fresh has no kernel in C"},
    };
    check_cases(cases, COUNT_OF(cases));
}

TEST(one_run_reports_every_item) {
    Arena arena = {0};
    Compiled result = compile_text(library_new(&arena), "rule a { Neg(x => x }\n"
                                                        "rule b { Neg(x) => x\n"
                                                        "rule c { Ngg(x) => y }\n"
                                                        "rule d { Neg(x) => x }\n"
                                                        "junk { }\n");
    assert_int_equal(result.errors, 5);
    assert_contains(result.messages, "t.rules:3:10: error: unknown op 'Ngg'");
    assert_contains(result.messages, "rule c { Ngg(x) => y }\n");
    assert_contains(result.messages, "         ^~~\n");
    assert_contains(result.messages, "t.rules:3:20: error: unknown name 'y'");
    assert_contains(strstr(result.messages, "t.rules:2:"), "t.rules:3:10: ");
    assert_contains(strstr(result.messages, "t.rules:3:20: "), "t.rules:5:1: ");
    arena_free(&arena);
}

static const char *nested(Arena *arena, const char *before, const char *after, int count) {
    Text text = {.arena = arena};
    text_add(&text, "rule r { Neg(x) => ");
    for (int i = 0; i < count; i++)
        text_add(&text, before);
    text_add(&text, "x");
    for (int i = 0; i < count; i++)
        text_add(&text, after);
    text_add(&text, " }");
    return text_string(&text);
}

TEST(limits) {
    Arena arena = {0};
    static const char *const wrappers[][2] = {
        {"Neg(", ")"}, {"-", ""}, {"", " + x"}, {"x if true else ", ""}};
    for (int i = 0; i < COUNT_OF(wrappers); i++) {
        compile_item(library_new(&arena),
                     nested(&arena, wrappers[i][0], wrappers[i][1], MAX_NESTING - 2));
        require(gives_one_error(nested(&arena, wrappers[i][0], wrappers[i][1], 50000), "nested"));
    }
    require(gives_one_error(nested(&arena, "(", ")", 50000), "nested more than"));

    Text doubling = {.arena = &arena}, chain = {.arena = &arena};
    text_add(&doubling, "def f0(x) { => -x }");
    for (int i = 1; i < 60; i++)
        text_format(&doubling, "def f%d(x) { => f%d(x) + f%d(x) }", i, i - 1, i - 1);
    require(gives_one_error(text_string(&doubling), "parts once its defs are expanded"));
    for (int i = 0; i < 500; i++)
        text_format(&chain, "op F%d(x) { => -F%d(x) }", i, i + 1);
    text_add(&chain, "op F500(x) { => x }");
    require(gives_one_error(text_string(&chain), "defined through one another"));
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(syntax),
        cmocka_unit_test(alternatives_and_named_patterns),
        cmocka_unit_test(clauses_phases_and_tests),
        cmocka_unit_test(names),
        cmocka_unit_test(kinds),
        cmocka_unit_test(calls),
        cmocka_unit_test(patterns),
        cmocka_unit_test(flags),
        cmocka_unit_test(definitions),
        cmocka_unit_test(elements),
        cmocka_unit_test(one_run_reports_every_item),
        cmocka_unit_test(limits),
        cmocka_unit_test(a_variable_that_looks_like_a_constant_is_doubted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
