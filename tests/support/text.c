/* Quoting for JSON and DOT. The cases are the edges of table 3-7 of the Unicode Standard. */
#include "support/text.h"

#include <criterion/criterion.h>

#define BAD "\xEF\xBF\xBD"

static void assert_quoted(const char *string, const char *expected) {
    text out = {.memory = arena_create()};
    text_quoted(&out, string);
    cr_assert_str_eq(text_string(&out), arena_format(out.memory, "\"%s\"", expected));
    arena_release(out.memory);
}

Test(text, quoting_keeps_valid_utf8) {
    const char *edges =
        "\x7F \xC2\x80 \xDF\xBF \xE0\xA0\x80 \xED\x9F\xBF \xEE\x80\x80 \xEF\xBF\xBF "
        "\xF0\x90\x80\x80 \xF4\x8F\xBF\xBF";
    assert_quoted(edges, edges);
    assert_quoted("\"\\\n\t", "\\\"\\\\\\n\\u0009");
}

Test(text, quoting_replaces_each_byte_that_is_not_utf8) {
    assert_quoted("caf\xE9\"", "caf" BAD "\\\"");
    assert_quoted("\x80\xFF", BAD BAD);
    assert_quoted("\xC1\xBF", BAD BAD); /* longer than need be */
    assert_quoted("\xE0\x9F\xBF", BAD BAD BAD);
    assert_quoted("\xF0\x8F\xBF\xBF", BAD BAD BAD BAD);
    assert_quoted("\xED\xA0\x80", BAD BAD BAD);            /* a surrogate */
    assert_quoted("\xF4\x90\x80\x80", BAD BAD BAD BAD);    /* past U+10FFFF */
    assert_quoted("\xC3\xA9\xE2\x82", "\xC3\xA9" BAD BAD); /* cut short */
}
