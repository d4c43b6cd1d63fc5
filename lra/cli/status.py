"""What is done, running and failed in a results folder."""

from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lra.cell import Cell
from lra.common.errors import InputError
from lra.records import read_record, record_paths
from lra.suite.progress import STYLES, summarise
from lra.suite.store import Store


def show_status(folder: Path, console: Console) -> None:
    store = Store(folder)
    cells = store.cells()
    rows = [(f"{cell.title} (trial)", *_state(store.trials, cell)) for cell in store.trials.cells()]
    rows += [(cell.title, *_state(store, cell)) for cell in cells]
    planned = {store.record_path(cell) for cell in cells}
    for path in record_paths(folder):  # records that came without their work folders
        if path not in planned:
            rows.append((path.stem, *_stored_state(path)))
    if not rows:
        raise InputError(f"{folder} holds no suite.")
    table = Table(
        *(Column(name, overflow="fold") for name in ("Cell", "State", "Detail")), box=None
    )
    for title, state, detail in rows:
        table.add_row(Text(title), Text(state, STYLES.get(state, "")), Text(detail))
    console.print(table)
    console.print(", ".join(f"{n} {state}" for state, n in Counter(row[1] for row in rows).items()))


def _state(store: Store, cell: Cell) -> tuple[str, str]:
    names = [path.name for path in store.work_folder(cell).glob("checkpoints/*")]
    saved = max((int(name) for name in names if name.isdigit()), default=0)
    progress = f"saved at step {saved:,} of {cell.settings['steps']:,}" if saved else ""
    with store.claim(cell) as free:
        if not free:
            return "running", progress
    if not store.record_path(cell).exists():
        return ("stopped" if saved else "pending"), progress
    state, detail = _stored_state(store.record_path(cell))
    return state, detail + (f"\nlog: {store.log(cell)}" if state in ("error", "timeout") else "")


def _stored_state(path: Path) -> tuple[str, str]:
    try:
        record = read_record(path)
    except InputError as error:
        return "damaged", str(error)
    return record.status, summarise(record)
