from dataclasses import replace

from trafficopt.report.charts import build_cost_chart


def test_cost_chart_accumulates_edits_by_saving_per_euro(confirmed_result):
    """The edits save 2.25% for 9,002 euros, and 0.75% for 500."""
    chart = build_cost_chart(confirmed_result)
    max_eur, max_pct = float(chart.x_ticks[-1][1].replace(",", "")), float(chart.y_ticks[0][1].strip("−%"))
    points = [(round(x * max_eur / 100), round(-y * max_pct / 100, 2)) for x, y, _ in chart.points]
    assert (points, chart.point_labels) == ([(500, -0.75), (9502, -3.0)], ["2", "1"])


def test_cost_chart_puts_an_edit_without_cost_first(confirmed_result):
    result = replace(confirmed_result, rule_check=replace(confirmed_result.rule_check, costs_eur=(0, 500)))
    assert build_cost_chart(result).point_labels == ["1", "2"]


def test_cost_chart_is_omitted_if_an_estimate_is_missing(screened_result, no_gain_result):
    assert (build_cost_chart(screened_result), build_cost_chart(no_gain_result)) == (None, None)
