"""The reasons for which a provider's quota refuses a worker."""

from node_agent.protocol.errors import Code, Exit

UNKNOWN_LANE = Code(
    "provider_unknown_lane",
    Exit.PRECONDITION,
    "The provider is in none of the `lanes` of `quota_aware_routing`.",
)
MISSING_SUMMARY = Code(
    "missing_summary", Exit.PRECONDITION, "The quota file at `summary_path` does not exist."
)
UNREADABLE_SUMMARY = Code("unreadable_summary", Exit.PRECONDITION, "The quota file is not valid.")
STALE_SUMMARY = Code(
    "stale_summary", Exit.PRECONDITION, "The quota file is older than `freshness_minutes`."
)
LANE_UNHEALTHY = Code(
    "lane_unhealthy", Exit.PRECONDITION, "The quota file marks the provider's lane as unhealthy."
)
LANE_NO_SIGNAL = Code(
    "lane_no_signal", Exit.PRECONDITION, "The quota file has no reading for the provider's lane."
)
BELOW_STOP_LINE = Code(
    "lane_below_stop_line",
    Exit.PRECONDITION,
    "Too little of the provider's quota is left: see `stop_line_percent`.",
)
# A new quota file, or the quota's reset, can lift these.
QUOTA_CODES = (
    MISSING_SUMMARY,
    UNREADABLE_SUMMARY,
    STALE_SUMMARY,
    LANE_UNHEALTHY,
    LANE_NO_SIGNAL,
    BELOW_STOP_LINE,
)
