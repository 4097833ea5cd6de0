"""Carbon budgets: the calendar month so far, where it is heading, and last month's statement."""

from . import panels as p

C = p.IN_CLUSTER
# A budget with no cluster label covers every cluster, so it is shown whichever is chosen.
COVERS = 'cluster=~"$cluster|"'
TENANTS = f'{COVERS}, tenant!="", tenant=~"$tenant"'
WHOLE = f'{COVERS}, tenant=""'
CHOSEN = f'{C}, tenant=~"$tenant"'
NAME = "{{tenant}} {{cluster}}"
NO_BUDGET = "No budget"


def budget(name, matchers=TENANTS):
    return f"budget:greenflow_co2_{name}{{{matchers}}}"


def figures():
    yield p.figure(
        "CO2 this month",
        "The whole cluster since the month began (UTC) or the rules were installed, with idle and PUE.",
        f"sum(cluster:greenflow_co2_grams:month_to_date{{{C}}}) / 1000",
        p.KILOGRAMS,
    )
    yield p.figure(
        "Cluster budget used",
        "Idle included. With several cluster budgets, the one most used.",
        f"max({budget('used:ratio', WHOLE)})",
        p.RATIO,
        p.BUDGET,
        NO_BUDGET,
    )
    yield p.figure(
        "At month's end",
        "How much of the cluster budget will be used if the pace of the last three days holds.",
        f"max({budget('projected:ratio3d', WHOLE)})",
        p.RATIO,
        p.PROJECTION,
        NO_BUDGET,
    )
    yield p.figure(
        "Tenants over budget",
        "Tenant budgets that are exceeded now.",
        f"sum({budget('used:ratio')} > bool 1)",
        p.COUNT,
        p.ANY_IS_BAD,
        NO_BUDGET,
    )
    yield p.figure(
        "CO2 last month",
        "The whole cluster's closing total, with idle and PUE.",
        f"sum(cluster:greenflow_co2_grams:last_month{{{C}}}) / 1000",
        p.KILOGRAMS,
        missing="None yet",
    )
    yield p.modelled_figure(p.modelled("cluster_source:greenflow_power_watts:rate5m", C), "the cluster's power now")


def details():
    used, limit = budget("used:ratio"), budget("grams:limit") + " / 1000"
    yield p.bars(
        "Budget used",
        "The eight tenants nearest to their monthly budget. Tenant budgets leave idle power out.",
        f"sort_desc(topk(8, {used}))",
        NAME,
        p.BUDGET,
        width=9,
    )
    yield p.listing(
        "Budgets",
        "The projection holds the pace of the last three days. A burn rate of 1 spends the budget in exactly a month.",
        ["cluster", "tenant"],
        [
            p.Column("Used", f"{used} or {limit} * 0", p.RATIO, p.BUDGET),
            p.Column("This month", f"{used} * {limit}", p.KILOGRAMS),
            p.Column("Budget", limit, p.KILOGRAMS),
            p.Column("At month's end", budget("projected:ratio3d"), p.RATIO, p.PROJECTION),
            p.Column("Burn, 6 h", budget("burn:ratio6h"), p.TIMES, ((None, "green"), (1, "orange"), (3, "red"))),
        ],
        {"tenant": p.link("experiment", tenant="Tenant")},
        width=15,
    )
    elapsed = "(day_of_month() - 1 + time() % 86400 / 86400) / days_in_month()"
    yield p.graph(
        "Budget used through the month",
        "A tenant above the even pace is spending faster than its budget lasts. Curves reach back to the retention.",
        {NAME: used, "even pace": elapsed},
        p.RATIO,
        colours={"even pace": "#6e7079"},
    ).axis_soft_max(1)
    yield p.graph(
        "Burn rate",
        "CO2 over the last 6 hours against the pace that the budget allows. The fast-burn alert needs more than 3.",
        {NAME: budget("burn:ratio6h")},
        p.TIMES,
        missing=NO_BUDGET,
    ).axis_soft_max(3)
    this_month = f"tenant:greenflow_co2_grams:month_to_date{{{CHOSEN}}} / 1000"
    last_month = f"tenant:greenflow_co2_grams:last_month{{{CHOSEN}}} / 1000"
    yield p.graph(
        "CO2 this month by tenant",
        "Every tenant, with or without a budget. Idle is left out.",
        {"{{tenant}}": p.largest(this_month, "tenant")},
        p.KILOGRAMS,
        stacked=True,
    )
    yield p.listing(
        "Statement",
        "Each tenant's CO2, idle left out. Use Inspect, Data to download it as CSV.",
        ["cluster", "tenant"],
        [
            p.Column("This month", f"{this_month} or sum without (month) ({last_month}) * 0", p.KILOGRAMS),
            p.Column("Last month", last_month, p.KILOGRAMS),
        ],
    )


def build():
    tenant = p.choose_many("tenant", f"tenant:greenflow_co2_grams:month_to_date{{{C}}}")
    description = "Each tenant's CO2 this calendar month, against its budget."
    return p.page("budgets", "Carbon budgets", description, [tenant], [*figures(), *details()], "now/M").timezone("utc")
