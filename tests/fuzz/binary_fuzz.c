// The protobuf reader, and the importer and the writers behind it.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    LoadOptions options = fuzz_options(size);
    Diagnostics quiet = {0};
    fuzz_round_trip(onnx_load_bytes(FUZZ_PATH, data, size, fuzz_ops(), &options, &quiet), size);
    return 0;
}
