"""Reads OpenMetrics from standard input, and prints each agent's success rate."""

import json
import sys

from prometheus_client.openmetrics.parser import text_string_to_metric_families

families = {family.name: family for family in text_string_to_metric_families(sys.stdin.read())}
print(json.dumps({sample.labels["agent"]: sample.value for sample in families["tracelake_agent_success_rate"].samples}))
