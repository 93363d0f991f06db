name: Firedrill
on:
{% for event in events %}
  {{ event }}:
{% if event == "schedule" %}
    - cron: "{{ cron }}"
{% endif %}
{% endfor %}
permissions:
  contents: read
jobs:
  drills:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    defaults:
      run:
        working-directory: {{ folder }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
{% if recipe.ecosystem == "node" %}
      - uses: actions/setup-node@v7
        with:
          node-version: 22
{% endif %}
      - name: Install
{% if needs_variable %}
        env:
          FIREDRILL_REQUIREMENT: {{ "${{ vars.FIREDRILL_REQUIREMENT }}" }}
{% endif %}
        run: |
          {{ recipe.install|join("\n          ") }}
      - name: Run the drills
        run: |
          {{ run }}
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: firedrill-reports
          path: {{ reports }}
          include-hidden-files: true
