"""Sheets as people keep them, as text and as workbooks."""

import datetime

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

from surgformer_hf.errors import InputError
from surgformer_hf.labels.presets import find_preset
from tests.support.labels import notes_of, read_all, read_text

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXPECTED = [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    "content",
    [
        "Phase,Start\nOpen up,0:00\nCut,0:02\nClose,0:04\nEnd of operation,0:05",
        "start,phase\n0,Open up\n2,Cut\n4,Close\n5,",
        "Phase,Start,Duration\nOpen up,0,2\nCut,2,2\nClose,4,1\nTotal,,5",
        "Phase,Start,End\nOpen up,0,2\nCut,2,4\nSew,-,-\nClose,4,5\nTOTAL:,0,5",
        "Start,End,Phase\nms,ms,\n0,2000,Open up\n2000,4000,Cut\nStart,End,Phase\n4000,5000,Close",
        "Start [hh:mm:ss];End [hh:mm:ss];Phase\n00:00:00;00:00:02;Open up\n00:00:02;0:00:04;Cut\n0:00:04;0:00:05;Close",
        "Start (min),End (min),Activity\n0,0.03,Open up\n0.03,0.06,Cut\n0.06,0.08,Close",
        "from,to,phase\n0 s,2s,Open up\n2 sec,0m4s,Cut\n0'4\",0 min 5 s,Close",
        "phase,start_frame,end_frame,fps\nOpen up,0,100,50\nCut,100,200,50\nClose,200,250,50",
        "phase,start_frame,end_frame,start_sec,end_sec\nOpen up,0,14,0,2\nCut,14,28,2,4\nClose,28,35,4,5",
        'start,end,phase,notes\n0,2,Open up,"slow,\nthen fast"\n2,4,Cut,5" clip\n4,5,Close,\n4,5,Close,',
        "phase,step,start,end\nOpen up,1,0,2\nCut,1,2,4\nClose,2,4,5",
        "time,phase,previous phase\n0,Open up,\n1,Open up,Open up\n2,Cut,Open up\n3,Cut,Cut\n4,Close,Cut",
        "Open up,0,2\nCut,2,4\nClose,4,5",
        "```\nstart,end,phase\n0,2,Open up\n2,4,Cut\n4,5,Close\n```",
        "video,start,end,phase\nv.mp4,0,2,Open up\n,2,4,Cut\n,4,5,Close",
    ],
)
def test_sheets_that_people_keep(tmp_path, content):
    assert read_text(tmp_path, content) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "windows-1252", "utf-16"])
def test_excels_encodings(tmp_path, encoding):
    content = "Start\tEnd\tPhase\r\n0\t1\tPréparation\r\n1\t2\tNaht – außen\r\n".encode(encoding)
    assert read_text(tmp_path, content, find_preset(None, ["Naht – außen", "Préparation"])) == [1, 0]


@pytest.mark.parametrize(
    ("header", "role", "column"),
    [
        ("gt,pred", "reference", 0),
        ("gt,pred", "prediction", 1),
        ("label,prediction", "label", 0),
        ("y_true,y_pred", "prediction", 1),
        ("phase,Predicted Phase", "prediction", 1),
        ("phase,phase_smoothed", "prediction", None),
        ("phase,Phase.1", "reference", None),
        ("pred,prediction_viterbi", "prediction", None),
    ],
)
def test_rival_columns_of_ids(tmp_path, header, role, column):
    columns = [0, 0, 1, 2], [0, 1, 1, 2]
    content = f"time,{header}\n" + "".join(f"{t},{a},{b}\n" for t, (a, b) in enumerate(zip(*columns, strict=True)))
    if column is None:
        with pytest.raises(InputError, match=f"could each hold the phase.*--{role}-column"):
            read_text(tmp_path, content, role=role)
    else:
        assert read_text(tmp_path, content, role=role) == columns[column]
    assert read_text(tmp_path, content, role=role, column=header.split(",")[1].upper()) == columns[1]


def test_a_column_of_phase_names_is_a_rival_under_any_heading(tmp_path):
    with pytest.raises(InputError, match=r"2 \(phase\) and 3 \(Dr B\)"):
        read_text(tmp_path, "time,phase,Dr B\n0,Cut,Cut\n1,Cut,Close")


def test_two_stray_quotes_do_not_hide_the_rows_between_them(tmp_path):
    with pytest.raises(InputError, match="line 2: the quote"):
        read_text(tmp_path, 'start,end,phase,note\n0,2,Open up,"slow\n2,4,Cut,\n4,5,Close,fast"')


def test_an_empty_phase_beside_an_activity_may_be_a_merged_cell(tmp_path):
    content = "start,end,phase,activity\n0,1,Cut,grasp\n1,2,,divide"
    assert "empty phase are unlabelled" in notes_of(lambda: read_text(tmp_path, content))[0]
    with pytest.raises(InputError, match=r"line 3: most rows have no phase.*merged"):
        read_text(tmp_path, f"{content}\n2,3,,check")


@pytest.mark.parametrize(
    ("start", "fps", "seconds"),
    [("00:00:01:12", 25, 1.48), ("00:10:00:00", 29.97, 600.6), ("00:10:00;00", 29.97, 600), ("00:01:00;02", 30, 60.06)],
)
def test_timecodes(tmp_path, start, fps, seconds):
    ids = read_text(tmp_path, f"In,Out,Phase\n{start},00:10:02:00,Cut", fps=fps, sample_fps=50)
    assert ids.index(1) / 50 == pytest.approx(seconds, abs=0.021)


@pytest.mark.parametrize(("fps", "message"), [(None, "is a timecode.*--reference-fps"), (25, "not a timecode at 25")])
def test_timecodes_need_their_rate(tmp_path, fps, message):
    with pytest.raises(InputError, match=f"line 2: 00:00:01:29.*{message}"):
        read_text(tmp_path, "In,Out,Phase\n00:00:01:29,00:00:02:00,Cut", fps=fps)


def save_xlsx(path, sheets, merged, shown):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for r, row in enumerate(rows, start=1):
            for c, value in enumerate(row, start=1):
                sheet.cell(r, c, value).number_format = shown if isinstance(value, datetime.time) else "General"
        for top, bottom in merged:
            sheet.merge_cells(start_row=top + 1, end_row=bottom + 1, start_column=1, end_column=1)
    book.save(path)


def save_xls(path, sheets, merged, shown):
    book, time_style = xlwt.Workbook(), xlwt.easyxf(num_format_str=shown)
    for name, rows in sheets.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        for r, row in enumerate(rows):
            for c, value in enumerate(row):
                sheet.write(r, c, value, *[time_style] * isinstance(value, datetime.time))
        for top, bottom in merged:
            sheet.write_merge(top, bottom, 0, 0, rows[top][0])
    book.save(path)


def save_ods(path, sheets, merged, shown):
    def cell(value, height):
        if isinstance(value, datetime.time):
            made = table.TableCell(valuetype="time", timevalue=f"{value:PT%HH%MM%SS}")
            value = value.strftime({"h:mm": "%H:%M", "mm:ss": "%M:%S", "h:mm:ss": "%H:%M:%S"}[shown])
        elif isinstance(value, int):
            made = table.TableCell(valuetype="float", value=value)
        else:
            made = table.CoveredTableCell() if value is None else table.TableCell(numberrowsspanned=height)
        made.addElement(text.P(text=value))
        return made

    book, heights = opendocument.OpenDocumentSpreadsheet(), {top: bottom - top + 1 for top, bottom in merged}
    for name, rows in sheets.items():
        book.spreadsheet.addElement(sheet := table.Table(name=name))
        for r, row in enumerate(rows):
            sheet.addElement(cells := table.TableRow())
            for c, value in enumerate(row):
                cells.addElement(cell(value, heights.get(r, 1) if c == 0 else 1))
        sheet.addElement(padding := table.TableRow(numberrowsrepeated=1_048_000))  # As LibreOffice ends a sheet.
        padding.addElement(table.TableCell(numbercolumnsrepeated=16_384))
    book.save(path)


@pytest.fixture(params=[("xlsx", save_xlsx), ("xls", save_xls), ("ods", save_ods)], ids=["xlsx", "xls", "ods"])
def workbook(request, tmp_path):
    def save(sheets, merged=(), shown="h:mm:ss"):
        suffix, saver = request.param
        saver(tmp_path / f"v.{suffix}", sheets, merged, shown)
        return tmp_path

    return save


@pytest.mark.parametrize("shown", ["h:mm:ss", "mm:ss"])
def test_merged_cells_and_time_cells(workbook, shown):
    times = [datetime.time(0, 0, second) for second in range(6)]
    phases = ["Open up", None, "Cut", None, "Close"]
    rows = [["Phase", "Start", "End"], *([phase, *times[n : n + 2]] for n, phase in enumerate(phases))]
    assert read_all(workbook({"Times": rows}, [(1, 2), (3, 4)], shown)) == {"v": EXPECTED}


def test_minutes_typed_into_cells_that_show_hours(workbook):
    row = ["Cut", datetime.time(0, 1), datetime.time(1, 0)]
    folder = workbook({"Times": [["Phase", "Start", "End"], row]}, shown="h:mm")
    with pytest.raises(InputError, match=r"cell B2: .*hours and minutes.*--reference-unit"):
        read_all(folder)
    assert read_all(folder, unit="min:sec") == {"v": [-1] + [1] * 59}
    assert read_all(folder, unit="h:min") == {"v": [-1] * 60 + [1] * 3540}
    folder = workbook({"Times": [["Phase", "Start (min:sec)", "End (min:sec)"], row]}, shown="h:mm")
    assert read_all(folder) == {"v": [-1] + [1] * 59}


def test_sheets_are_videos_or_opinions_by_their_names(workbook):
    first, second = ([["start", "end", "phase"], [0, 2, phase]] for phase in ("Cut", "Close"))
    assert read_all(workbook({"Notes": [["Ask Ben"]], "op 1": first, "op 2": second})) == {
        "op_1": [1, 1],
        "op_2": [2, 2],
    }
    folder = workbook({"Anna": first, "Ben": second})
    with pytest.raises(InputError, match=r"'Anna', 'Ben'.*--reference-tier"):
        read_all(folder)
    assert read_all(folder, tier="ben") == {"v": [2, 2]}
