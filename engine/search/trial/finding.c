// Findings in words.
#include "search/trial/finding.h"

#include <math.h>

void text_add_position(Text *text, const Tensor *tensor, int64_t element) {
    int64_t position[MAX_RANK];
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position[axis] = element % tensor->dims[axis];
        element /= tensor->dims[axis];
    }
    if (tensor->rank > 0)
        text_add_shape(text, tensor->rank, position);
}

void text_add_results(Text *text, const char *label, const Tensor *const *results, int count) {
    text_format(text, "    %s ", label);
    for (int i = 0; i < count; i++) {
        text_add(text, i > 0 ? ", " : "");
        text_add_tensor(text, results[i], SHOWN_ELEMENTS);
    }
    text_add(text, "\n");
}

static const char *element_heading(bool real, const Finding *finding, double got) {
    if (finding->imprecise)
        return "the replacement loses precision on ordinary inputs";
    if (finding->flaw == FLAW_OVERFLOW)
        return isfinite(got) ? "the replacement overflows on ordinary inputs"
                             : "the replacement loses a number on ordinary inputs";
    if (finding->flaw == FLAW_VALUE)
        return finding->narrower ? "the replacement computes in a narrower type than the pattern"
                                 : "the values differ";
    return real ? "the replacement is undefined where the pattern is not"
                : "ONNX leaves the replacement's result open, and not the pattern's";
}

static void add_element_flaw(Text *detail, const RuleCase *rule_case, bool real,
                             const Finding *finding, const Tensor *wanted, const Tensor *got) {
    if (wanted->sequence) {
        text_add(detail, "the values differ");
        return;
    }
    text_format(detail, "%s: out",
                element_heading(real, finding, tensor_float(got, finding->element)));
    if (rule_case->list_result)
        text_format(detail, "[%d]", finding->output);
    text_add_position(detail, wanted, finding->element);
    bool overruled = finding->overruled &&
                     !(fabs(tensor_float(wanted, finding->element) - finding->wanted) < 1e-3);
    if (finding->leeway > 1e-3) {
        text_format(detail, " is at a kink, so it should be from %.3g to %.3g, but is ",
                    round((finding->wanted - finding->leeway) * 1e3) / 1e3 + 0.0,
                    round((finding->wanted + finding->leeway) * 1e3) / 1e3 + 0.0);
    } else if (overruled) {
        text_format(detail, " should be about %.4g and is ", finding->wanted);
    } else {
        text_add(detail, " was ");
        text_add_element(detail, wanted, finding->element);
        text_add(detail, " and becomes ");
    }
    text_add_element(detail, got, finding->element);
}

void text_add_finding(Text *detail, const RuleCase *rule_case, bool real, const Finding *finding,
                      const Tensor *const *wanted, const Tensor *const *got) {
    static const char *const headings[] = {[FLAW_INVALID] = "the replacement is invalid",
                                           [FLAW_DTYPE] = "the dtypes differ",
                                           [FLAW_SHAPE] = "the shapes differ"};
    if (rule_case->label)
        text_format(detail, "for %s, ", rule_case->label);
    if (flaw_is_in_element(finding->flaw))
        add_element_flaw(detail, rule_case, real, finding, wanted[finding->output],
                         got[finding->output]);
    else if (finding->flaw == FLAW_CLAIM || finding->flaw == FLAW_DRAW)
        text_add(detail, finding->message);
    else
        text_format(detail, "%s%s%s", headings[finding->flaw], finding->message ? ": " : "",
                    finding->message ? finding->message : "");
}
