// The rewritten model is saved to a temporary folder and read back, so that what is compared is
// what will be written.
#include "command/execution/verify.h"

#include <errno.h>
#include <stdlib.h>

#include "command/execution/comparison.h"

static Exit compare(Session *session, const char *path, Model *original, Model *result) {
    Reference reference;
    PROCEED(reference_make(session, path, original, NULL, &reference));
    Comparison comparison;
    Error error;
    Status status = comparison_run(session, &reference, result, &comparison, &error);
    if (status != STATUS_OK) {
        fail_within(&error, status, "--verify cannot run the rewritten model");
        session_refuse(session, path, &error);
        return status == STATUS_INVALID ? EXIT_FINDING : EXIT_BAD_INPUT;
    }
    if (!comparison.outputs.count)
        return reference_check_coverage(session, path, &reference);
    comparison_locate(session, &reference, result, &comparison);
    session_end_progress(session);
    report_error(&session->diagnostics, path,
                 "the rewritten model differs from the original, so it was not written; --bisect "
                 "finds the firing");
    Text text = session_text(session);
    comparison_add_text(&text, &comparison);
    session_print(session, stderr, &text);
    return EXIT_FINDING;
}

// The model keeps its files mapped, so they can go at once.
static Exit save_and_reload(Session *session, const Model *model, const SaveOptions *saving,
                            Model **reloaded) {
    const char *base = getenv("TMPDIR");
    char *folder = arena_format(session->arena, "%s/rewrite-XXXXXX", base && *base ? base : "/tmp");
    Error error;
    if (!mkdtemp(folder)) {
        fail(&error, STATUS_INVALID, "--verify cannot make a temporary folder: %s",
             strerror(errno));
        return session_refuse(session, folder, &error);
    }
    const char *path = arena_format(session->arena, "%s/rewritten.onnx", folder);
    SaveOptions transient = *saving;
    transient.files = &(RunFiles){.interrupts = session->files->interrupts, .transient = true};
    if (onnx_save(model, path, &transient, NULL, &error) == STATUS_OK)
        *reloaded = onnx_load(path, session->library->ops, &(LoadOptions){.inline_functions = true},
                              &session->diagnostics);
    else
        session_refuse(session, path, &error);
    PathList written = {0};
    file_find(session->arena, folder, "", &written, &error);
    for (int i = 0; i < written.count; i++)
        remove(written.items[i]);
    remove(folder);
    return *reloaded ? EXIT_OK : EXIT_BAD_INPUT;
}

Exit verify_rewritten(Pipeline *pipeline, const char *path, const Model *rewritten,
                      const SaveOptions *saving) {
    Session *session = pipeline->session;
    Model *original = NULL, *result = NULL;
    Exit status = pipeline_load_original(pipeline, path, &original);
    if (status == EXIT_OK) {
        session->files->interrupts->defer();
        status = save_and_reload(session, rewritten, saving, &result);
        session->files->interrupts->allow();
    }
    if (status == EXIT_OK)
        status = compare(session, path, original, result);
    onnx_close(result);
    onnx_close(original);
    return status;
}
