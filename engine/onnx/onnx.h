// ONNX files, binary and text, to and from the IR.
#pragma once

#include "base/output.h"
#include "base/source.h"
#include "ops/build.h"

// The default is for a model that states no opset.
enum { OLDEST_OPSET = 7, DEFAULT_OPSET = 23 };

// The sizes of an input; or, if no input has the name, the one size of a named dimension.
typedef struct InputShape {
    const char *name;
    int rank;
    const int64_t *dims;      // A negative one stays as it is.
    const char *const *names; // For those, if they have no name yet. May be NULL, as each may.
} InputShape;

typedef struct LoadOptions {
    const InputShape *shapes; // Fixes these inputs, and the symbolic dimensions that they name.
    int shape_count;
    const char *const *outputs; // If there are any, these tensors become the only outputs.
    int output_count;
    int opset;             // Changes the model's opset to this; 0 keeps it.
    bool inline_functions; // For running: calls of local functions become their bodies.
    bool prefer_inlining;  // For writing: so they do, unless that fails or makes too many nodes.
    // These float initializers become VALUE_WEIGHTs, or with `all_weights`, all that hold data.
    const char *const *weights;
    int weight_count;
    bool all_weights;
    // If not NULL, these are read in place of the file, as a pipe's bytes would be. They must
    // outlive the model, which can have external data only if `folder` is set.
    const void *bytes;
    size_t length;
    const char *folder;
    // By position, the raw data of the main graph's initializers, where the bytes leave it out.
    const struct Bytes *apart;
    int apart_count;
    RunFiles *files;            // Learns of the model's files, and must outlive it. May be NULL.
    bool trust_declared_shapes; // Only to show the harm that it does.
    bool settle_open_results;   // Gives them the evaluator's shapes, as is right for running.
} LoadOptions;

// Reads .onnxtxt as text, any other file as binary, and a pipe as what it holds. Returns NULL after
// reporting why. The model is sorted and typed. `options` may be NULL.
Model *onnx_load(const char *path, const OpTable *ops, const LoadOptions *options,
                 Diagnostics *diagnostics);
Model *onnx_load_text(const Source *source, const OpTable *ops, const LoadOptions *options,
                      Diagnostics *diagnostics);
// A binary model in memory, which must outlive it. External data is looked for beside `path`.
Model *onnx_load_bytes(const char *path, const void *bytes, size_t length, const OpTable *ops,
                       const LoadOptions *options, Diagnostics *diagnostics);
// The float initializers of a loaded model that are weights or inputs, in the file's order.
ValueVec onnx_weights(const Model *model, Arena *arena);
// Whether a value of the main graph is one of the file's initializers.
bool onnx_is_initializer(const Value *value);
// Gives a weight or an input other contents, which must outlive the model. They are written where
// and how the old ones were.
void onnx_replace_initializer(Model *model, Value *weight, const Tensor *contents);
// Raises the IR version, if need be, to one in which an initializer can be an input's default.
void onnx_allow_defaults(Model *model);
// Releases the mapped files, and then the model. Takes any model, or NULL.
void onnx_close(Model *model);

typedef struct SaveOptions {
    bool verbatim;         // Keeps unused initializers, and Constant nodes as nodes.
    const RunFiles *files; // Of these, only the model itself may be replaced. May be NULL.
    bool whole;            // For onnx_encode: external tensors move into the model.
} SaveOptions;

typedef struct SavedModel {
    Arena *arena;          // The caller's, for the path.
    int64_t bytes;         // Of the graph and its data.
    const char *data_path; // NULL without external data.
} SavedModel;

// Writes a sorted model as .onnxtxt, .dot or binary, by the path's ending. A node whose op the
// opset lacks is written as its expansion. `saved` may be NULL.
Status onnx_save(const Model *model, const char *path, const SaveOptions *options,
                 SavedModel *saved, Error *error);
// These two append the text form and the binary form. External tensors keep their old locations.
Status onnx_print(const Model *model, const SaveOptions *options, Text *text, Error *error);
Status onnx_encode(const Model *model, const SaveOptions *options, Text *bytes, Error *error);
// Sets the `bytes` of the whole binary form, with large initializers `apart`. All of it lies in the
// arena, in the model or in what that was loaded from.
Status onnx_encode_apart(const Model *model, const SaveOptions *options, Arena *arena,
                         LoadOptions *encoded, Error *error);
// The first term of a dimension's name, such as "past + new". `rest` moves past it, and becomes
// NULL after the last.
const char *onnx_next_summand(Arena *arena, const char **rest);
// The size of the files that the model was read from.
int64_t onnx_loaded_bytes(const Model *model);
// The opset before it was changed.
int onnx_file_opset(const Model *model);
// Nodes other than Constant in the file, as onnx_save would write it: graph_count_nodes, and each
// Identity that an output needs.
int onnx_count_nodes(const Model *model);

// Whether a file of the model's opset can hold the node, a draft or not, as one node: a standard op
// with these types and parameters, or a custom op that the model has or that the user defined.
// If not, the error says what is lacking.
bool onnx_can_express(Arena *scratch, const Model *model, const Node *node, Error *error);
// "node 'conv1' (Conv)", for the file's node that a rule made this one from; else NULL.
const char *onnx_replaced_label(Arena *arena, const Node *node);

// One tensor as .pb or .npy, by the path's ending. `name` gets "" if the file holds none.
Status tensor_file_read(Arena *arena, const char *path, const Tensor **tensor, const char **name,
                        Error *error);
Status tensor_file_write(OutputSet *set, const char *file_name, const Tensor *tensor,
                         const char *name, Error *error);
