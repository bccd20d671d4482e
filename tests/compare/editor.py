#!/usr/bin/env python3
"""Drive `rewrite --lsp` with pytest-lsp's client, which has Neovim's capabilities."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.workspace import TextDocument
from pytest_lsp import ClientServerConfig, LanguageClient

REWRITE = os.path.abspath(os.environ.get("REWRITE", "./rewrite"))
PATIENCE = 120  # Seconds. It only keeps a broken server from hanging the run.
RIGHT = "rule times_one { x * 1 where shape(x) == shape(out) => x }\n"
WRONG = "rule times_one { x * 1 => x }\n"

pytestmark = pytest.mark.asyncio


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[REWRITE, "--lsp"]))
async def client(lsp_client: LanguageClient) -> AsyncIterator[None]:
    capabilities = pytest_lsp.client_capabilities("neovim")
    await lsp_client.initialize_session(types.InitializeParams(capabilities=capabilities))
    yield
    await lsp_client.shutdown_session()


class Buffer:
    """An open file. The client's own library applies the edits and counts the columns."""

    def __init__(self, client: LanguageClient, path: Path, text: str) -> None:
        self.client, self.version = client, 1
        self.document = TextDocument(path.as_uri(), text)
        self.id = types.TextDocumentIdentifier(self.document.uri)
        item = types.TextDocumentItem(self.id.uri, "rewrite", self.version, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def change(self, change: types.TextDocumentContentChangeEvent) -> None:
        self.document.apply_change(change)
        self.version += 1
        self.client.diagnostics.pop(self.id.uri, None)
        versioned = types.VersionedTextDocumentIdentifier(self.version, self.id.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))

    def type(self, text: str) -> None:
        self.change(types.TextDocumentContentChangeWholeDocument(text))

    def apply(self, edits: list[types.TextEdit]) -> None:
        for edit in edits:
            self.change(types.TextDocumentContentChangePartial(edit.range, edit.new_text))

    def save(self) -> None:
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.id))

    def at(self, text: str) -> types.Position:
        """Where the text starts, in UTF-16."""
        before = self.document.source[:self.document.source.index(text)]
        return types.Position(before.count("\n"),
                              len(before.split("\n")[-1].encode("utf-16-le")) // 2)

    async def until(self, holds: Callable[[list[str]], bool]) -> list[types.Diagnostic]:
        while (found := self.client.diagnostics.get(self.id.uri)) is None or not holds(
                [diagnostic.message for diagnostic in found]):
            await asyncio.wait_for(
                self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS),
                PATIENCE)
        return list(found)

    async def shows(self, start: str) -> types.Diagnostic:
        found = await self.until(lambda messages: any(m.startswith(start) for m in messages))
        return next(diagnostic for diagnostic in found if diagnostic.message.startswith(start))

    async def fix(self, diagnostic: types.Diagnostic) -> str:
        [action] = await self.client.text_document_code_action_async(types.CodeActionParams(
            self.id, diagnostic.range, types.CodeActionContext([diagnostic])))
        self.apply(action.edit.changes[self.id.uri])
        return str(action.title)

    async def hover(self, text: str) -> str | None:
        found = await self.client.text_document_hover_async(
            types.HoverParams(self.id, self.at(text)))
        return str(found.contents.value) if found else None

    async def complete(self, text: str) -> list[str]:
        items = await self.client.text_document_completion_async(
            types.CompletionParams(self.id, self.at(text)))
        return [item.insert_text or item.label for item in sorted(items, key=lambda i: i.sort_text)]

    async def define(self, text: str) -> tuple[str, types.Position]:
        found = await self.client.text_document_definition_async(
            types.DefinitionParams(self.id, self.at(text)))
        return found.uri, found.range.start


async def test_an_edit_breaks_a_rule_and_a_quick_fix_mends_it(client: LanguageClient,
                                                              tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules", RIGHT)
    await buffer.shows("proved")
    buffer.type(WRONG)
    await buffer.until(lambda messages: not messages)
    buffer.save()
    refuted = await buffer.shows("refuted: the shapes differ")
    assert refuted.severity == types.DiagnosticSeverity.Error
    assert refuted.range.start == buffer.at("times_one")
    assert "x = float32[] {1}" in refuted.message
    assert await buffer.fix(refuted) == "Repair times_one: add `where shape(x) == shape(out)`"
    assert buffer.document.source == RIGHT
    buffer.save()
    assert (await buffer.shows("proved")).severity == types.DiagnosticSeverity.Hint
    assert all(d.severity != types.DiagnosticSeverity.Error
               for d in client.diagnostics[buffer.id.uri])


async def test_errors_come_without_saving_and_count_utf16(client: LanguageClient,
                                                          tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules", "")
    buffer.type('# é\r\nrule r [tags=["😀é"]] { Transpose(x, prem=p) => x }\r\n')
    error = await buffer.shows("Transpose has no parameter 'prem'; did you mean 'perm'?")
    assert error.range == types.Range(buffer.at("prem"), buffer.at("=p)"))
    buffer.apply([types.TextEdit(error.range, "perm")])
    await buffer.until(lambda messages: not messages)


async def test_a_verdict_moves_with_its_rule_and_goes_with_its_def(client: LanguageClient,
                                                                   tmp_path: Path) -> None:
    text = "def same(t) { => t }\nrule r { Sinh(-(-x)) => Sinh(same(x)) }\n"
    buffer = Buffer(client, tmp_path / "my.rules", text)
    await buffer.shows("proved")
    buffer.type("\n\n" + text)
    assert (await buffer.shows("proved")).range.start.line == 3
    buffer.type(text.replace("=> t", "=> -t"))
    await buffer.until(lambda messages: not messages)


async def test_it_answers_while_it_checks(client: LanguageClient, tmp_path: Path) -> None:
    text = "".join(f"rule r{i} [real] {{ Conv(x, w) * 1 => Conv(x, w * {i}) }}\n"
                   for i in range(2, 500))
    buffer = Buffer(client, tmp_path / "my.rules", text)
    assert await buffer.hover("Conv")
    assert not client.diagnostics[buffer.id.uri]
    buffer.type(RIGHT)
    buffer.save()
    assert (await buffer.shows("proved")).range.start == buffer.at("times_one")


async def test_a_where_that_is_not_needed_becomes_a_when(client: LanguageClient,
                                                         tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules", "rule r { -(-x) where rank(x) == 1 => x }")
    await buffer.fix(await buffer.shows("proved without this `where`"))
    assert buffer.document.source == "rule r { -(-x) when rank(x) == 1 => x }"


async def test_a_failing_test_is_an_error(client: LanguageClient, tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules",
                    "rule r { -(-x) => x }\ntest r(x: float32[2]) { -x => x }")
    failure = await buffer.shows("proved")
    assert failure.severity == types.DiagnosticSeverity.Error
    assert "my.rules:2:1: the rule does not fire in this test" in failure.message


async def test_names_from_a_neighbour_and_from_the_library(client: LanguageClient,
                                                           tmp_path: Path) -> None:
    folder = tmp_path / "a b%"
    folder.mkdir()
    ops = folder / "ops.rules"
    ops.write_text("## Negates.\nop Flip(x, times=1) { => -x }\nrule bad { -x => x }\n")
    (folder / "unrelated.rules").write_text("rule r { broken")
    buffer = Buffer(client, folder / "my.rules",
                    "rule r { Softmax(Flip(y, times=_), axis=k) => Softmax(-y, axis=k) }")
    assert len(await buffer.until(lambda messages: bool(messages))) == 1
    await buffer.shows("proved")
    assert await buffer.hover("Flip") == "op Flip(x, times=1)\n\nNegates."
    assert await buffer.hover("axis") == "axis: int = -1"
    assert "scaled to sum to 1" in str(await buffer.hover("Softmax"))
    assert "proved" in str(await buffer.hover("r {"))
    assert await buffer.hover("=>") is None
    assert await buffer.define("Flip") == (ops.as_uri(), types.Position(1, 3))
    assert await buffer.define("times") == (ops.as_uri(), types.Position(1, 11))
    assert await buffer.define("y, axis") == (buffer.id.uri, buffer.at("y, times"))
    assert (await buffer.define("Softmax"))[0].endswith("/rules/ops/softmax.rules")


async def test_completion_in_an_unfinished_rule(client: LanguageClient, tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules",
                    "op Mine(x, gain=1.0) { => x }\n"
                    "rule a { Mine(x, \t\nrule b { Pad(data, mode= # why\nrule c { Transpose(x, pe")
    assert (await buffer.complete("\t"))[0] == "gain="
    assert (await buffer.complete("pe"))[0] == "perm="
    assert {"Mine", "Relu", "Softmax", "rank", "widen", "x"} <= set(await buffer.complete("pe"))
    assert (await buffer.complete(" # why"))[0] == '"constant"'
    assert await buffer.complete("why") == []


async def test_formatting(client: LanguageClient, tmp_path: Path) -> None:
    buffer = Buffer(client, tmp_path / "my.rules", "rule r{\r\n-(-x)=>x} # 😀")
    params = types.DocumentFormattingParams(buffer.id, types.FormattingOptions(4, True))
    buffer.apply(await client.text_document_formatting_async(params))
    assert buffer.document.source == "rule r {\r\n    -(-x) => x\r\n} # 😀\r\n"
    assert not await client.text_document_formatting_async(params)


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "-q", "-p", "no:cacheprovider", "--disable-warnings",
                          "-o", "asyncio_default_fixture_loop_scope=function", *sys.argv[1:]]))
