<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="firedrill" tests="{{ tests }}" failures="{{ failure }}" errors="{{ error }}" time="{{ '%.3f'|format(seconds) }}">
{% for suite in suites %}
<testsuite name="{{ suite.name }}" tests="{{ suite.cases|length }}" failures="{{ suite.count('failure') }}" errors="{{ suite.count('error') }}" skipped="0" time="{{ '%.3f'|format(suite.seconds) }}" timestamp="{{ suite.started_at[:19] }}">
{% if suite.properties %}
<properties>
{% for name, value in suite.properties|items if value is not none %}
<property name="firedrill.{{ name }}" value="{{ value }}"/>
{% endfor %}
</properties>
{% endif %}
{% for case in suite.cases %}
<testcase classname="{{ case.classname }}" name="{{ case.name }}" time="{{ '%.3f'|format(case.seconds) }}">
{%- if case.failure %}<{{ case.failure.element }} type="{{ case.failure.type }}" message="{{ case.failure.message }}">{{ case.failure.text }}</{{ case.failure.element }}>{% endif %}
{%- if case.out %}<system-out>{{ case.out }}</system-out>{% endif %}
{%- if case.err %}<system-err>{{ case.err }}</system-err>{% endif -%}
</testcase>
{% endfor %}
{% if suite.out %}
<system-out>{{ suite.out }}</system-out>
{% endif %}
</testsuite>
{% endfor %}
</testsuites>

