"""The few kinds of panel that the dashboards are made of."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")


def board(name: str, title: str, *panels: Any) -> dashboard.Dashboard:
    made = (
        dashboard.Dashboard(f"rearm / {title}")
        .uid(f"rearm-{name}")
        .tags(["rearm"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("rearm")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["rearm"])
            .keep_time(True)
        )
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
    )
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number).datasource(SOURCE))
    return made


def choice(label: str, metric: str) -> dashboard.QueryVariable:
    """A drop-down list of the values that a label has."""
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({metric}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def figure(title: str, query: str, unit: str = "short", red_from: float | None = None) -> Any:
    steps = [models.Threshold(None, "text")]
    if red_from is not None:
        steps.append(models.Threshold(red_from, "red"))
    return (
        stat.Panel()
        .title(title)
        .span(4)
        .height(4)
        .unit(unit)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
    )


def graph(title: str, queries: dict[str, str], unit: str = "short") -> timeseries.Panel:
    """`queries` are by their legend."""
    panel = (
        timeseries.Panel()
        .title(title)
        .span(12)
        .height(8)
        .unit(unit)
        .show_points(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True))
    )
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(
            prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend).range()
        )
    return panel


def dashed(panel: timeseries.Panel, letter: str) -> timeseries.Panel:
    """Draw the lines of one of its queries dashed."""
    style = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})
    return panel.override_by_query(letter, [style])


def shares(title: str, query: str) -> timeseries.Panel:
    stacked = common.StackingConfig().mode(options.StackingMode.NORMAL)
    panel = graph(title, {"{{arm}}": query}, "percentunit")
    return panel.stacking(stacked).fill_opacity(60).min(0).max(1)


def listing(title: str, query: str, empty: str, value: str | None = None) -> table.Panel:
    """A column for each label, and one for the value if it is given a heading."""
    columns = {
        "excludeByName": {"Time": True, "Value": value is None},
        "renameByName": {"Value": value} if value else {},
    }
    link = {
        "title": "Open its dashboard",
        "url": "/d/rearm-experiment?var-experiment=${__value.raw:percentencode}"
        "&${datasource:queryparam}&${__url_time_range}",
    }
    return (
        table.Panel()
        .title(title)
        .span(24)
        .height(6)
        .no_value(empty)
        .with_target(
            prometheus.Dataquery().ref_id("A").expr(query).instant().format(PromQueryFormat.TABLE)
        )
        .with_transformation(models.DataTransformerConfig("organize", options=columns))
        .override_by_name("experiment", [models.DynamicConfigValue("links", [link])])
    )


def marks(name: str, query: str, title: str, colour: str) -> dashboard.AnnotationQuery:
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(SOURCE)
        .expr(query)
        .step("15s")
        .title_format(title)
        .icon_color(colour)
    )
