#include "repair/edition.h"

#include "grammar/rules_parser.h"
#include "language/compiler/compiler.h"
#include "language/compiler/helpers.h"
#include "language/plain.h"

static uint32_t end_of(Span span) {
    return span.offset + span.length;
}

// A rule from the database has no file here, so it gets an empty one.
Press press_new(Arena *arena, const Library *library, const Source *sources, int count,
                const Rule *rule) {
    Press press = {arena, library, NEW_ARRAY(arena, Source, count + 1), count, count};
    for (int i = 0; i < count; i++) {
        press.sources[i] = source_of_helpers(arena, &sources[i]);
        press.own = string_equal(sources[i].path, rule->file) ? i : press.own;
    }
    if (press.own == count)
        press.sources[press.count++] = (Source){rule->file, "", 0};
    return press;
}

bool edition_compile(const Press *press, const char *text, Edition *edition) {
    Diagnostics quiet = {0};
    *edition = (Edition){.source = {"", text, strlen(text)}};
    ItemVec items = syntax_parse(press->arena, &edition->source, &quiet, false);
    if (quiet.errors || items.count != 1)
        return false;
    edition->item = items.items[0];

    Arena scratch = {0};
    Source *sources = COPY_ARRAY(&scratch, Source, press->sources, press->count);
    Source *own = &sources[press->own];
    own->text = arena_format(&scratch, "%s\n%s", own->text, text);
    own->length = strlen(own->text);
    RuleVec compiled = {0};
    bool sound = unit_compile(press->library, &scratch, sources, press->count, &quiet, &compiled);
    for (int i = 0; sound && i < compiled.count; i++) {
        if (compiled.items[i]->kind == RULE_OP)
            continue;
        Text code = {.arena = press->arena};
        rule_encode(compiled.items[i], &code);
        Rule *rule;
        if (rule_decode(press->arena, press->library->ops, NULL, (unsigned char *)code.data,
                        code.length - CODE_CHECKSUM_BYTES, NULL, &rule, &(Error){0}) == STATUS_OK)
            edition->rule = rule;
    }
    arena_free(&scratch);
    edition->plain = edition->rule ? rule_made_plain(press->arena, edition->rule).rule : NULL;
    return edition->plain;
}

const char *edition_apply(Arena *arena, const Edition *edition, EditVec edits) {
    Text text = {.arena = arena};
    for (uint32_t at = 0; at <= edition->source.length;) {
        uint32_t next = at;
        for (int i = 0; i < edits.count; i++) {
            if (edits.items[i].span.offset != at)
                continue;
            text_add(&text, edits.items[i].text);
            next += edits.items[i].span.length;
        }
        if (next == at && next++ < edition->source.length)
            text_add_bytes(&text, edition->source.text + at, 1);
        at = next;
    }
    return text_string(&text);
}

const char *edition_with_flag(Arena *arena, const Edition *edition, const char *flag) {
    const Syntax *flags = edition->item.flags;
    const char *name = arena_string(arena, flag, strcspn(flag, "="));
    for (int i = 0; flags && i < flags->args.count; i++)
        if (flags->args.items[i]->name && string_equal(flags->args.items[i]->name, name))
            return NULL;
    uint32_t name_end = end_of(edition->item.name_span);
    Edit edit = {{name_end, 0}, arena_format(arena, " [%s]", flag)};
    if (flags && flags->args.count)
        edit = (Edit){{end_of(flags->args.items[flags->args.count - 1]->span), 0},
                      arena_format(arena, ", %s", flag)};
    else if (flags)
        edit = (Edit){{end_of(syntax_next_token(&edition->source, name_end).span), 0}, flag};
    return edition_apply(arena, edition, (EditVec){&edit, 1, 1});
}

// A `let` may fail where the new clause is false, so the clause comes before it if it can. It goes
// between two lines if there are two, which leaves each comment with its own clause.
Edit edition_add_clause(Arena *arena, const Edition *edition, uint32_t after, const char *clause) {
    const Syntax *body = edition->item.body;
    uint32_t end = end_of(edition->item.pattern->span);
    for (int i = 0; i + 1 < body->args.count; i++)
        if (body->args.items[i]->kind == EXPR_WHERE || body->args.items[i]->span.offset < after)
            end = end_of(body->args.items[i]->span);
        else
            break;
    const char *text = edition->source.text;
    const char *line_end =
        memchr(text + end, '\n', syntax_next_token(&edition->source, end).span.offset - end);
    return (Edit){{line_end ? (uint32_t)(line_end - text) : end, 0},
                  arena_format(arena, "%s%s ", line_end ? "\n" : " ", clause)};
}

bool edition_has_word(const Edition *edition, const char *word) {
    const Source *source = &edition->source;
    for (Token token = syntax_next_token(source, 0); token.kind != TOKEN_END;
         token = syntax_next_token(source, end_of(token.span)))
        if (token.span.length == strlen(word) &&
            string_starts_with(source->text + token.span.offset, word))
            return true;
    return false;
}

static bool is_free(const Edition *edition, const char *name, const NameList *taken) {
    for (int i = 0; i < taken->count; i++)
        if (string_equal(taken->items[i], name))
            return false;
    return !edition_has_word(edition, name) && builtin_named(name) == BUILTIN_COUNT &&
           !is_constant_name(name);
}

const char *edition_fresh_name(Arena *arena, const Edition *edition, const char *wanted,
                               NameList *taken) {
    const char *name = wanted;
    for (int number = 2; !is_free(edition, name, taken); number++)
        name = arena_format(arena, "%s%d", wanted, number);
    PUSH(arena, *taken, name);
    return name;
}
