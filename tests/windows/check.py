"""Smoke test of the Windows build. Usage, under redmine.sh and wine.sh: check.py EXE"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

TEST_DIRECTORY = Path(tempfile.mkdtemp(prefix="日本語 ", dir="/tmp"))
PROGRAM = [*os.environ["WINE"].split(), shutil.copy(sys.argv[1], TEST_DIRECTORY)]
API_KEY = "managerTestKey".ljust(40, "0")


def to_windows_path(name: str) -> str:
    return "Z:" + str(TEST_DIRECTORY / name).replace("/", "\\")


def call_tools(flags: list[str], calls: list[tuple[str, dict[str, Any]]], env: dict[str, str]) -> list[Any]:
    """Sends `calls` to a new MCP server. Returns the output or the error message of each call."""
    initialize_params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "check", "version": "1"}}
    messages = [("initialize", initialize_params)] + [("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls]
    frames = [{"jsonrpc": "2.0", "id": n, "method": method, "params": params} for n, (method, params) in enumerate(messages)]
    stdin = "".join(json.dumps(frame, ensure_ascii=False) + "\r\n" for frame in frames)
    process = subprocess.run(PROGRAM + flags, input=stdin.encode(), capture_output=True, env=os.environ | env, check=False)
    assert process.returncode == 0, process.stderr.decode()
    results = [json.loads(line)["result"] for line in process.stdout.splitlines()[1:]]
    outputs = [(json.loads(result["content"][0]["text"]), result.get("isError")) for result in results]
    return [output["message"] if is_error else output for output, is_error in outputs]


def check_redmine() -> None:
    """Settings from the config directory, HTTPS with a CA file, Shift_JIS, and two --files directories with drive letters."""
    wine = os.environ["WINE"].split()
    app_data = Path(wine[1] + os.environ["WINEPREFIX"], "drive_c/users/root/AppData/Roaming/lychee-redmine-mcp")
    app_data.mkdir(parents=True, exist_ok=True)
    shutil.copy(os.environ["LIVE_CA_FILE"], app_data / "ca.pem")
    settings = {"lycheeRedmine": {"url": os.environ["LIVE_HTTPS"], "apiKey": API_KEY, "caFile": "ca.pem"}}
    (app_data / "config.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    for directory in ["in", "out"]:
        (TEST_DIRECTORY / directory).mkdir()
    (TEST_DIRECTORY / "in/計画.csv").write_bytes("題名,予定工数\r\n表示の設計,８\r\n".encode("cp932"))
    calls: list[tuple[str, dict[str, Any]]] = [
        ("import_issues", {"project_id": "plans", "file": to_windows_path("in/計画.csv"), "apply": True}),
        ("search_issues", {"project_id": "plans"}),
        ("save_report", {"project_id": "atlas", "save_to": to_windows_path("out/週報.html").lower()}),
        ("import_issues", {"project_id": "plans", "file": to_windows_path("in") + "\\..\\secret.csv"}),
    ]
    try:
        imported, search_output, saved, traversal_error = call_tools(["--files", f"{to_windows_path('in')};{to_windows_path('out')}"], calls, {})
    finally:
        shutil.rmtree(app_data)
    assert [row["subject"] for row in search_output["data"]] == ["表示の設計"], (imported, search_output)
    assert saved["path"] == to_windows_path("out/週報.html") and (TEST_DIRECTORY / "out/週報.html").exists(), saved
    assert "outside" in traversal_error, traversal_error


def check_memory_bank() -> None:
    flags = ["--docs", to_windows_path("docs")]

    def build_write_call(path: str, **arguments: str) -> tuple[str, dict[str, Any]]:
        return "write_document", {"scope": "global", "path": path, **arguments}

    def append_lines(writer: int) -> list[Any]:
        return call_tools(flags, [build_write_call("設計/Log.md", append=f"{writer} {n}") for n in range(25)], {})

    with ThreadPoolExecutor(4) as pool:
        outputs = [output for batch in pool.map(append_lines, range(4)) for output in batch]
    log = TEST_DIRECTORY / "docs/global-memory-bank/設計/Log.md"
    assert len(set(log.read_text().splitlines())) == 100, outputs

    errors = call_tools(flags, [build_write_call(path, content="x") for path in ["CON", "aux.md", "a.md.", "設計/log.md"]], {})
    assert all("Windows" in error for error in errors), errors
    move = ("move_document", {"scope": "global", "path": "設計/Log.md", "to_path": "old/log.md"})
    *_, search_output = call_tools(flags, [move, ("search_documents_by_tags", {"scope": "global"})], {})
    assert [row["path"] for row in search_output["results"]] == ["old/log.md"] and not log.parent.exists(), search_output


try:
    check_redmine()
    check_memory_bank()
    print("The Windows build passes under Wine.")
finally:
    shutil.rmtree(TEST_DIRECTORY)
