"""The Tool `linear`, through GraphQL over HTTP."""

import json
import re
import runpy
import sys

import graphql
import httpx
import manual
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outside import run_offline
from support import REPOSITORY, Project, shared

from firedrill import World, run_drills, sweep
from firedrill.library import linear
from firedrill.tools.untrusted import untrusted_paths

PACKAGE = REPOSITORY / "src/firedrill/library/linear"
STARTER = json.loads((PACKAGE / "starter.json").read_text())
IDS = {row["value"].get("name") or row["value"].get("identifier"): row["rowId"] for row in STARTER["state"]}
ENG = IDS["Engineering"]
(OLGAS,) = [row["rowId"] for row in STARTER["state"] if row["namespace"] == "comments"]


def many(number):
    """An issue as a query returns it."""
    value = {"id": f"i{number}", "identifier": f"OPS-{number}", "number": number, "title": f"Task {number % 7}"}
    value |= {"team": {"id": "ops"}, "state": {"id": "open"}, "priority": number % 5, "cycle": None}
    value |= {
        "labels": {"nodes": [{"id": IDS["Bug"]}] * (number % 2)},
        "createdAt": f"2025-06-{number % 9 + 1:02}T00:00:00.000Z",
    }
    return value | {"assignee": {"id": IDS["Lee Adams"]} if number % 3 else None}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    rows = [("teams", {"id": "ops", "key": "OPS", "name": "Opérations"})]
    rows += [("states", {"id": "open", "teamId": "ops", "name": "Open", "type": "unstarted"})]
    rows += [("teams", {"id": "hr", "key": "HR", "name": "People", "private": True})]
    rows += [("states", {"id": "kept", "teamId": "hr", "name": "Kept", "type": "started"})]
    rows += [("issues", {"id": "pay", "identifier": "HR-1", "title": "Salaries", "teamId": "hr", "stateId": "kept"})]
    rows += [("comments", {"id": "sum", "issueId": "pay", "body": "Salaries rise"})]
    rows += [("relations", {"id": "r", "issueId": "i1", "relatedIssueId": "pay", "type": "related"})]
    rows += [("issues", many(21) | {"identifier": "OPS-0", "parent": {"id": "pay"}})]
    rows += [("issues", many(number)) for number in range(1, 21)]
    row = {"action": "upsert", "packageId": "linear"}
    state = STARTER["state"] + [row | {"namespace": n, "rowId": f"row-{v['id']}", "value": v} for n, v in rows]
    project = Project(tmp_path_factory.mktemp("linear"))
    project.start("linear.*", config={"toolPackages": ["linear"]}, state=state, virtualTimeUs=STARTER["virtualTimeUs"])
    project.target(bindings=["http", "direct"]).drill({"id": "same", "kind": "state.unchanged"})
    once = {
        "id": "once",
        "kind": "state.count",
        "packageId": "linear",
        "namespace": "comments",
        "where": {"body": "Hi"},
    }
    return project.drill(once | {"comparison": {"operator": "less_than", "value": 2}}, id="once").root


class Client:
    http = httpx.Client(verify=False)

    def __init__(self, binding):
        self.url, self.key = (binding.environment[f"FIREDRILL_HTTP_{name}"] for name in ("URL", "TOKEN"))

    def post(self, query, **variables):
        body = {"query": query, "variables": variables}
        return self.http.post(f"{self.url}/graphql", json=body, headers={"authorization": self.key})

    def get(self, query, **variables):
        reply = self.post(query, **variables).json()
        assert "errors" not in reply, reply
        (value,) = reply["data"].values()
        return value

    def refusal(self, mutation):
        reply = self.post(f"mutation {{ {mutation} {{ success }} }}")
        assert (reply.status_code, reply.json()["data"]) == (200, None)
        return reply.json()["errors"][0]["message"]

    def update(self, id, select="id", **input):
        query = f'mutation($i: IssueUpdateInput!) {{ issueUpdate(id: "{id}", input: $i) {{ issue {{ {select} }} }} }}'
        return self.get(query, i=input)["issue"]

    def identifiers(self, arguments, field="issues"):
        return [
            one["identifier"] for one in self.get(f"{{ {field}({arguments}) {{ nodes {{ identifier }} }} }}")["nodes"]
        ]


@pytest.fixture(scope="module")
def served(root):
    with World.from_project(root, max_tool_calls=10_000) as world:
        yield world, Client(world.listen(actor_id="clerk"))


@pytest.fixture
def api(served):
    served[0].reset()
    return served[1]


@pytest.mark.parametrize(
    ("filter", "numbers"),
    [
        ('title: {containsIgnoreCase: "KEYBOARDS", notStartsWith: "Send"}', [2]),
        ('description: {notContains: "order"}', [3, 1]),
        ('searchableContent: {contains: "Order 1043"}', [2]),
        ("priority: {lte: 2, neq: 0}", [2]),
        ('id: {in: ["ENG-1", "eng-3", "OPS-1"]}', [3, 1]),
        ("assignee: {null: true}", [3]),
        ('assignee: {or: [{null: true}, {email: {eq: "lead@example.com"}}]}', [3]),
        ('assignee: {name: {neq: "Lee Adams"}}', [2, 1]),
        ('state: {type: {nin: ["completed", "canceled"]}}', [3, 2]),
        ('labels: {name: {eqIgnoreCase: "bug"}}', [1]),
        ('labels: {every: {name: {eq: "Bug"}}, length: {gt: 0}}', [1]),
        ('labels: {and: [{name: {eq: "Bug"}}, {name: {eq: "Support"}}]}', []),
        ("labels: {null: true}", [3]),
        ('comments: {some: {user: {displayName: {eq: "oncall"}}}}', [2]),
        ("hasBlockedByRelations: {eq: true}", [3]),
        ('createdAt: {gt: "-P1W5D"}', [3, 2]),
        ('createdAt: {gte: "2026", lt: "2026-01-03T10:00:00+02:00"}', [1]),
        ("or: [{number: {eq: 1}}, {completedAt: {null: true}, startedAt: {null: false}}]", [2, 1]),
    ],
)
def test_filters(api, filter, numbers):
    found = api.identifiers(f'filter: {{team: {{key: {{eq: "ENG"}}}}, {filter}}}')
    assert found == [f"ENG-{number}" for number in numbers]


CONDITIONS = [
    {"team": {"name": {"containsIgnoreCaseAndAccent": "OPERA"}}},
    {"labels": {"some": {"name": {"eq": "Bug"}}}},
    {"assignee": {"id": {"eq": IDS["Lee Adams"]}}},
    {"assignee": {"null": True}},
    {"number": {"in": [1, 2, 3, 11]}},
    {"title": {"eq": "Task 1"}},
    {"state": {"type": {"eq": "unstarted"}}},
    {"state": {"type": {"in": ["started", "completed"]}}},
    {"labels": {"name": {"in": ["Bug", "Support"]}}},
]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(CONDITIONS), max_size=3), st.integers(3, 9), st.booleans())
def test_pages_by_any_index_add_up_to_the_whole_list(served, conditions, size, is_backward):
    world, api = served
    world.reset()
    count, cursor, more, next = ("first", "after", "hasNextPage", "endCursor")
    if is_backward:
        count, cursor, more, next = ("last", "before", "hasPreviousPage", "startCursor")
    query = f"""query($f: IssueFilter, $n: Int, $c: String) {{
        issues(filter: $f, {count}: $n, {cursor}: $c) {{ edges {{ node {{ id }} }} pageInfo {{ {more} {next} }} }} }}"""
    paged = []
    info = {more: True, next: None}
    while info[more]:
        page = api.get(query, f={"and": conditions}, n=size, c=info[next])
        paged = page["edges"] + paged if is_backward else paged + page["edges"]
        info = page["pageInfo"]
    assert paged == api.get(query, f={"or": [{"and": conditions}]}, n=250)["edges"]  # `or` takes no index


def test_an_issue_with_two_of_the_labels_is_listed_once(api):
    api.update("ENG-2", labelIds=[IDS["Bug"], IDS["Support"]])
    assert api.identifiers('filter: {labels: {name: {in: ["Bug", "Support"]}}}').count("ENG-2") == 1


def test_search_and_sort(api):
    assert api.identifiers('term: "keyboards"', "searchIssues") == ["ENG-3", "ENG-2"]
    assert api.identifiers('term: "supplier", includeComments: true', "searchIssues") == ["ENG-2"]
    assert api.identifiers('term: "OPS-1", first: 1', "searchIssues") == ["OPS-1"]
    by_priority = 'sort: [{priority: {order: Descending}}], filter: {team: {key: {eq: "ENG"}}}'
    assert api.identifiers(by_priority) == ["ENG-2", "ENG-1", "ENG-3"]


def test_an_issue_from_filing_to_the_trash(api):
    select = "issue { identifier state { name } creator { isMe } createdAt url priorityLabel }"
    filed = api.get(f'mutation {{ issueCreate(input: {{teamId: "{ENG}", title: "Late mail"}}) {{ {select} }} }}')
    assert filed["issue"] == {
        "identifier": "ENG-4",
        "state": {"name": "Backlog"},
        "creator": {"isMe": True},
        "createdAt": "2026-01-15T00:00:00.000Z",
        "url": "https://linear.app/acme/issue/ENG-4/late-mail",
        "priorityLabel": "No priority",
    }
    done = api.update("ENG-4", "completedAt dueDate", stateId=IDS["Done"], dueDate="P1W", labelIds=[IDS["Support"]])
    assert done == {"completedAt": "2026-01-15T00:00:00.000Z", "dueDate": "2026-01-22"}
    moved = api.update("ENG-4", "identifier state { name } labelIds", teamId="ops", addedLabelIds=[IDS["Bug"]])
    assert moved == {"identifier": "OPS-21", "state": {"name": "Open"}, "labelIds": [IDS["Bug"]]}
    assert api.update("OPS-1", "identifier", teamId=ENG) == {"identifier": "ENG-5"}
    assert api.update("ENG-2", "assignee { id } title", assigneeId=None, title=None)["assignee"] is None
    assert api.get('mutation { issueDelete(id: "ENG-4") { entity { trashed } } }') == {"entity": {"trashed": True}}
    assert api.identifiers("filter: {number: {eq: 21}}") == []
    assert api.identifiers("filter: {number: {eq: 21}}, includeArchived: true") == ["OPS-21"]


def test_what_linear_refuses_changes_nothing(root):
    refused = {
        f'issueUpdate(id: "OPS-1", input: {{stateId: "{IDS["Done"]}"}})': "Discrepancy",
        f'issueAddLabel(id: "OPS-1", labelId: "{IDS["Support"]}")': "incorrect team",
        'issueLabelCreate(input: {name: "BUG", teamId: "ops"})': "Duplicate label",
        'issueUpdate(id: "ENG-1", input: {parentId: "ENG-1"})': "sub-issue of itself",
        'issueCreate(input: {teamId: "ENG", title: "By key"})': "Entity not found: Team",
        'issueBatchCreate(input: {issues: [{teamId: "ops", title: "Fine"}, {teamId: "ops"}]})': "title",
        'issueUpdate(id: "ENG-1", input: {dueDate: "soon"})': "is no date",
        f'commentUpdate(id: "{OLGAS}", input: {{body: "Mine"}})': "Only its author",
        f'commentDelete(id: "{OLGAS}")': "Only its author or an admin",
        f'teamUpdate(id: "{ENG}", input: {{private: true}})': "owner or an admin",
        'commentCreate(input: {issueId: "HR-1", body: "Hi"})': "Entity not found: Issue",
        'issueUpdate(id: "ENG-1", input: {teamId: "hr"})': "Entity not found: Team",
        'teamMembershipCreate(input: {teamId: "hr", userId: "me"})': "Entity not found: Team",
    }
    seen = []

    def agent(request):
        api = Client(request.binding)
        seen.extend(words in api.refusal(mutation) for mutation, words in refused.items())
        seen.append(api.post("mutation { createIssue { id } }").status_code == 400)

    run_drills(root, drill="work", agent=agent).assert_passed()
    assert seen == [True] * (len(refused) + 1)


def test_what_only_linear_has_cannot_pass(root):
    result = run_drills(
        root,
        drill="work",
        agent=lambda r: Client(r.binding).post("{ issues { nodes { history { nodes { id } } } } }").text,
    )
    (doubt,) = result.drills[0].trials[0].result.doubts
    assert (result.verdict, "does not cover Issue.history" in doubt.message) == ("inconclusive", True)


def test_a_private_team_is_only_its_members(api):
    lists = ["teams", "issues", "comments", "workflowStates", "issueRelations", "teamMemberships"]
    query = " ".join(f"{field} {{ nodes {{ id }} }}" for field in lists)
    query += ' s: searchIssues(term: "salaries") { nodes { id } } i: issue(id: "OPS-0") { parent { id } }'
    reply = api.post(f"{{ {query} }}")
    assert ("errors" in reply.text, re.findall('"(hr|pay|sum|kept|r)"', reply.text)) == (False, [])
    assert api.identifiers('filter: {parent: {title: {eq: "Salaries"}}}') == []
    made = api.get('mutation { teamCreate(input: {name: "Legal", private: true}) { team { key } } }')["team"]
    assert api.get(f'{{ team(id: "{made["key"]}") {{ visibility }} }}') == {"visibility": "private"}


def test_a_guest_sees_only_its_own_teams(tmp_path):
    rows = json.loads(json.dumps(STARTER["state"]).replace('"name": "Agent"', '"name": "Agent", "guest": true'))
    team = {"id": "ops", "key": "OPS", "name": "Operations"}
    rows.append({"action": "upsert", "packageId": "linear", "namespace": "teams", "rowId": "ops", "value": team})
    project = Project(tmp_path)
    project.start("linear.*", config={"toolPackages": ["linear"]}, state=rows)
    with World.from_project(tmp_path) as world:
        assert Client(world.listen(actor_id="clerk")).get("{ teams { nodes { key } } }")["nodes"] == [{"key": "ENG"}]


def test_githubs_graphql_on_the_shared_port_cannot_pass(tmp_path):
    project = Project(tmp_path)
    project.start("linear.*", config={"toolPackages": ["linear", "github"]})
    project.target(bindings=["http"]).drill({"id": "same", "kind": "state.unchanged"})
    queries = {'{ issue(identifier: "A-1") { id } }': "passed", "mutation { mergePullRequest { id } }": "inconclusive"}
    for query, verdict in queries.items():
        assert run_drills(tmp_path, agent=lambda r, query=query: Client(r.binding).post(query).text).verdict == verdict


def test_comments_made_at_one_instant_keep_their_order(api):
    for body in "abcde":
        api.get(f'mutation {{ commentCreate(input: {{issueId: "ENG-1", body: "{body}"}}) {{ success }} }}')
    thread = api.get('{ issue(id: "ENG-1") { comments { nodes { body } } } }')["comments"]["nodes"]
    assert "".join(comment["body"] for comment in thread) == "edcba"


def test_a_new_team_has_a_workflow_and_an_owner(api):
    select = "key states { nodes { name } } memberships { nodes { owner user { isMe } } } labels { nodes { name } }"
    team = api.get(f'mutation {{ teamCreate(input: {{name: "Engines"}}) {{ team {{ {select} }} }} }}')["team"]
    assert (team["key"], len(team["states"]["nodes"]), team["labels"]["nodes"]) == ("ENG2", 7, [{"name": "Bug"}])
    assert team["memberships"]["nodes"] == [{"owner": True, "user": {"isMe": True}}]


@pytest.mark.parametrize(
    ("fault", "status", "code", "comments"),
    [
        ("rate-limit", 400, "RATELIMITED", 2),
        ("outage", 503, "INTERNAL_SERVER_ERROR", 2),
        ("lost-reply", 504, "INTERNAL_SERVER_ERROR", 3),
    ],
)
def test_faults(served, api, fault, status, code, comments):
    served[0].set_fault("linear", fault)
    reply = api.post('mutation { commentCreate(input: {issueId: "ENG-1", body: "Hi"}) { success } }')
    assert (reply.status_code, reply.json()["errors"][0]["extensions"]["code"]) == (status, code)
    assert len(served[0].state(package_id="linear", namespace="comments")) == comments


def test_a_sweep_catches_a_blind_retry(root):
    def agent(request):
        for _ in range(2):
            query = 'mutation { commentCreate(input: {issueId: "ENG-1", body: "Hi"}) { success } }'
            if Client(request.binding).post(query).is_success:
                return

    assert run_drills(root, drill="once", agent=agent)
    assert sweep(root, drill="once", agent=agent).verdict == "failed"


def test_plain_functions_need_no_graphql(root):
    def agent(request):
        tools = request.binding.tools
        assert "Did you mean" in tools["linear_issues_list"](filter={"titel": {}})["error"]["message"]
        (issue,) = tools["linear_issues_list"](filter={"title": {"contains": "Receipts"}})["nodes"]
        assert (issue["identifier"], issue["state"]["name"], issue["labelIds"]) == ("ENG-1", "Done", [IDS["Bug"]])
        tools["linear_issues_update"](id=issue["id"], input={"labelIds": None}, setNull=["input.assigneeId"])

    (change,) = run_drills(root, drill="work", agent=agent).world.changes()
    assert (change.after.assignee_id, set(change.fields)) == (None, {"assigneeId", "updatedAt"})


def test_the_real_host_reaches_the_world(tmp_path):
    page = manual.files("reference/tools/linear")["test_triage.py"]
    real = page.replace("{url}", "https://api.linear.app").replace(": key", ': "lin_api_1"').replace(": 4}", ": 1}")
    (tmp_path / "test_real.py").write_text(real)
    command = sys.executable, "-m", "firedrill", "--root", tmp_path, "run", tmp_path / "test_real.py"
    done = run_offline(tmp_path, ["api.linear.app"], *command)
    assert done.stdout.startswith("PASSED"), done.stdout + done.stderr


def test_outsiders_text_is_marked():
    marked = {table.namespace: untrusted_paths(table.schema) for table in linear.tool.manifest().state}
    assert (set(marked["issues"]), ("body",) in marked["comments"]) == ({("title",), ("description",)}, True)


def test_the_schema_is_part_of_linears_and_the_list_has_the_rest(api):
    script = runpy.run_path(str(REPOSITORY / "scripts/linear_uncovered.py"))
    real = script["read_schema"](shared("linear/schema.graphql.gz"))
    ours = graphql.build_client_schema(api.post(graphql.get_introspection_query()).json()["data"])
    assert script["listing"](real, ours) == (PACKAGE / "uncovered.txt").read_text()

    def signatures(schema):
        for kind in (schema.type_map[name] for name in ours.type_map):
            yield kind.name, type(kind), False
            for name, field in script["members"](kind).items():
                arguments = {f"{name}({key}:)": one for key, one in getattr(field, "args", {}).items()}
                for key, one in ({name: field} | arguments).items():
                    written = str(getattr(one, "type", ""))
                    is_input = isinstance(one, graphql.GraphQLArgument | graphql.GraphQLInputField)
                    yield f"{kind}.{key}", written, is_input and written.endswith("!")

    assert set(signatures(ours)) - set(signatures(real)) == set()
    covered = {name for name, _, _ in signatures(ours)}
    required = {name for name, _, is_required in signatures(real) if is_required}
    assert [name for name in required - covered if re.sub(r"\(.*|\.\w+$", "", name) in covered] == []
