import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_brainseg.plugin.widgets.table import MetricsTable

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical


def test_a_table_is_in_words_and_turns_to_fit(qtbot):
    rows = {"lesion": [1, 2], "volume_ml": [123.46, 0.987], "necrotic_ml": [9.87, np.nan]}
    rows |= {"long_mm": [31.4, 4.6], "measurable": [True, False], "doubts": ["", ""]}
    qtbot.addWidget(table := MetricsTable())
    table.resize(1000, 300)
    table.show()
    table.show_rows(pd.DataFrame(rows))
    model, view = table.model, table.view
    assert [model.headerData(at, ACROSS) for at in range(model.columnCount())] == [
        *("Lesion", "Volume (mL)", "Non-enhancing core (mL)", "Long diameter (mm)"),
        "Measurable by RANO",
    ]
    assert [model.index(0, at).data() for at in range(5)] == ["1", "123", "9.9", "31", "yes"]
    assert sum(map(view.columnWidth, range(5))) > 0.95 * view.width()

    table.resize(360, 300)
    qtbot.waitUntil(lambda: model.turned)
    assert (model.headerData(1, ACROSS), model.headerData(0, DOWN)) == ("Lesion 2", "Volume (mL)")
    view.verticalHeader().sectionClicked.emit(0)
    with qtbot.waitSignal(table.row_clicked) as clicked:
        place = view.visualRect(model.index(2, 1)).center()
        QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert table.frame["lesion"].iloc[clicked.args[0]] == 1
    assert list(table.frame.columns) == list(rows)


def test_many_rows_keep_their_names_in_view(qtbot):
    rows = {"case": list("abcdef"), **{f"size_{n}_ml": np.arange(6.0) for n in range(20)}}
    qtbot.addWidget(table := MetricsTable(left_out=["size_0_ml"]))
    table.resize(360, 300)
    table.show()
    table.show_rows(pd.DataFrame(rows))
    model = table.model
    assert (model.headerData(5, DOWN), model.headerData(0, ACROSS)) == ("f", "Size 1 (mL)")
    assert (table.view.verticalHeader().isVisible(), table.frame.shape) == (True, (6, 21))
