#include "language/compiler/helpers.h"

#include "language/compiler/syntax.h"

Source source_of_helpers(Arena *arena, const Source *source) {
    char *text = arena_string(arena, source->text, source->length);
    Arena scratch = {0};
    ItemVec items = syntax_parse(&scratch, source, &(Diagnostics){0}, false);
    uint32_t start = 0; // The comments before an item go too, or they would document the next.
    for (int i = 0; i < items.count; i++) {
        const Item *item = &items.items[i];
        bool goes =
            item->kind == ITEM_RULE || item->kind == ITEM_INPLACE || item->kind >= ITEM_TEST;
        for (; start < item->span.offset + item->span.length; start++)
            if (goes && text[start] != '\n')
                text[start] = ' ';
    }
    arena_free(&scratch);
    return (Source){arena_format(arena, "%s", source->path), text, source->length};
}
