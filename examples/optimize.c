// Rewrites a model with the shipped rules and any of your own, and saves it if its outputs agree
// with the original's.
//
//     cc optimize.c $(pkg-config --cflags --libs rewrite) -o optimize
//     ./optimize minimum.onnxtxt smaller.onnx minimum.rules
#include <rewrite.h>
#include <stdio.h>

static void print_problem(void *context, const RewriteMessage *message) {
    (void)context;
    if (message->level != REWRITE_ERROR && message->level != REWRITE_WARNING)
        return;
    RewritePlace place = message->place;
    fprintf(stderr, "%s:", place.file ? place.file : "optimize");
    if (place.line)
        fprintf(stderr, "%d:%d:", place.line, place.column);
    fprintf(stderr, " %s\n%s", message->text, message->detail);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: optimize MODEL OUT [RULES...]\n", stderr);
        return 2;
    }
    Rewrite *rw = rewrite_new();
    if (!rw)
        return 2;
    rewrite_listen(rw, print_problem, NULL);
    RewriteStatus status = rewrite_set(rw, "verify", NULL);
    for (int i = 3; i < argc && status == REWRITE_OK; i++)
        status = rewrite_add_rules(rw, rewrite_file(argv[i]));

    // Your rules are checked here, before any of them is applied.
    RewriteResult *result = NULL;
    if (status == REWRITE_OK)
        status = rewrite_apply(rw, rewrite_file(argv[1]), &result);
    if (status == REWRITE_OK)
        status = rewrite_save(result, argv[2]);

    const RewriteFired *fired;
    for (size_t i = 0; status == REWRITE_OK && (fired = rewrite_fired(result, i)); i++)
        printf("%6lld  %s\n", (long long)fired->count, fired->rule);

    rewrite_free_result(result);
    rewrite_free(rw);
    return status == REWRITE_OK ? 0 : 1;
}
