from contextlib import suppress
from itertools import product

import httpx
import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models import blocks as kit

from firedrill.library.slack import client

SUPPORT, LEAD, NOTICE = "C0SUPPORT", "U0000LEAD", "1767312000.000100"
NOW = 1768435200
BLOCKS = [{"type": "section", "text": {"type": "mrkdwn", "text": "*Hi*"}}]


@pytest.fixture
def slack(binding):
    return client(binding)


@pytest.fixture
def person(world_with):
    """A world whose agent is a person, with its client."""
    with world_with({"slack.users": [{"id": "U0FIREDRILL", "name": "agent"}]}) as world:
        yield world, client(world.listen(actor_id="agent"))


def refusal(call, **arguments):
    with pytest.raises(SlackApiError) as caught:
        call(**arguments)
    return caught.value.response


def texts(response):
    return [message["text"] for page in response for message in page["messages"]]


def test_posting_editing_and_deleting(slack):
    posted = slack.chat_postMessage(channel="#support", text="Hi ✓", blocks=BLOCKS, unfurl_links=False)
    assert (posted["channel"], posted["message"]["user"]) == (SUPPORT, slack.auth_test()["user_id"])
    assert (posted["ts"], posted["message"]["blocks"]) == ("1768435200.000000", BLOCKS)
    edited = slack.chat_update(channel=SUPPORT, ts=posted["ts"], text="Hello")["message"]
    assert (edited["text"], "blocks" in edited, "edited" in edited) == ("Hello", False, True)
    assert texts(slack.conversations_history(channel=SUPPORT))[0] == "Hello"
    link = slack.chat_getPermalink(channel=SUPPORT, message_ts=posted["ts"])["permalink"]
    assert link.endswith("/archives/C0SUPPORT/p1768435200000000")
    slack.chat_delete(channel=SUPPORT, ts=posted["ts"])
    assert len(texts(slack.conversations_history(channel=SUPPORT))) == 1


def test_threads(slack):
    quiet = slack.chat_postMessage(channel=SUPPORT, text="quiet", thread_ts=NOTICE)
    slack.chat_postMessage(channel=SUPPORT, text="loud", thread_ts=quiet["ts"], reply_broadcast=True)
    assert texts(slack.conversations_replies(channel=SUPPORT, ts=NOTICE, limit=2))[1:] == ["Will do.", "quiet", "loud"]
    loud, parent = slack.conversations_history(channel=SUPPORT)["messages"]
    assert (loud["subtype"], loud["thread_ts"], loud["parent_user_id"]) == ("thread_broadcast", NOTICE, LEAD)
    assert (parent["reply_count"], parent["reply_users_count"], parent["latest_reply"]) == (3, 2, loud["ts"])


def test_history_pages_and_ranges(slack):
    general = {"channel": "C0GENERAL"}
    stamps = [slack.chat_postMessage(**general, text=str(n))["ts"] for n in range(5)]
    first = slack.conversations_history(**general, limit=2)
    slack.chat_postMessage(**general, text="late")
    assert (first["has_more"], texts(first)) == (True, ["4", "3", "2", "1", "0"])
    between = general | {"oldest": stamps[1], "latest": stamps[3]}
    assert texts(slack.conversations_history(**between)) == ["2"]
    assert texts(slack.conversations_history(**between, inclusive=True)) == ["3", "2", "1"]


def test_history_gives_metadata_only_when_asked(slack):
    metadata = {"event_type": "refunded", "event_payload": {"order": 1041}}
    slack.chat_postMessage(channel=SUPPORT, text="Done", metadata=metadata)
    plain, full = (slack.conversations_history(channel=SUPPORT, include_all_metadata=flag) for flag in (False, True))
    assert ("metadata" in plain["messages"][0], full["messages"][0]["metadata"]) == (False, metadata)


def test_reactions(slack):
    place = {"channel": SUPPORT, "timestamp": NOTICE}
    slack.reactions_add(**place, name="eyes")
    assert refusal(slack.reactions_add, **place, name="eyes")["error"] == "already_reacted"
    assert slack.reactions_get(**place)["message"]["reactions"][0]["count"] == 2
    slack.reactions_remove(**place, name="eyes")
    assert slack.reactions_get(**place)["message"]["reactions"] == [
        {"name": "eyes", "users": ["U00ONCALL"], "count": 1}
    ]


def test_channels(slack):
    def names(**options):
        return {
            channel["name"] for page in slack.conversations_list(limit=1, **options) for channel in page["channels"]
        }

    made = slack.conversations_create(name="refunds", is_private=True)["channel"]["id"]
    assert (names(), names(types="private_channel")) == ({"general", "support", "random"}, {"refunds"})
    assert slack.conversations_members(channel=made)["members"] == ["U0FIREDRILL"]
    assert refusal(slack.chat_postMessage, channel="random", text="Hi")["error"] == "not_in_channel"
    slack.conversations_join(channel="C00RANDOM")
    assert slack.chat_postMessage(channel="random", text="Hi")["channel"] == "C00RANDOM"
    assert slack.conversations_info(channel="C00RANDOM", include_num_members=True)["channel"]["num_members"] == 3


def test_users_and_direct_messages(slack):
    assert [user["name"] for page in slack.users_list(limit=2) for user in page["members"]] == [
        "lead",
        "oncall",
        "agent",
    ]
    assert slack.users_lookupByEmail(email="Lead@example.com")["user"] == slack.users_info(user=LEAD)["user"]
    assert slack.users_profile_get(user=LEAD)["profile"]["email"] == "lead@example.com"
    assert slack.users_profile_get()["profile"]["display_name"] == "agent"
    posted = slack.chat_postMessage(channel=LEAD, text="Psst")
    assert slack.conversations_open(users=[LEAD])["channel"]["id"] == posted["channel"]
    assert texts(slack.conversations_history(channel=posted["channel"])) == ["Psst"]


def test_errors_are_200s(slack, binding, stranger):
    responses = {
        "channel_not_found": refusal(slack.chat_postMessage, channel="#absent", text="Hi"),
        "cant_update_message": refusal(slack.chat_update, channel=SUPPORT, ts=NOTICE, text="Mine now"),
        "invalid_arguments": refusal(slack.api_call, api_method="chat.postMessage", json={"text": "Hi"}),
        "missing_scope": refusal(client(stranger).auth_test),
        "invalid_auth": refusal(WebClient("xoxb-wrong", base_url=binding.http.url).auth_test),
    }
    assert [(r.status_code, r["error"]) for r in responses.values()] == [(200, error) for error in responses]


def test_json_forms_and_queries_are_the_same(binding):
    given = {"channel": SUPPORT, "text": "42", "blocks": '[{"type": "divider"}]', "thread_ts": NOTICE}
    with httpx.Client(base_url=binding.http.url, headers={"authorization": f"Bearer {binding.http.token}"}) as http:
        replies = [http.post("/api/chat.postMessage", **{way: given}) for way in ("json", "data", "params")]
        replies.append(http.get("/chat.postMessage", params=given))
    for message in (reply.json()["message"] for reply in replies):
        assert (message["text"], message["blocks"], message["thread_ts"]) == ("42", [{"type": "divider"}], NOTICE)


@pytest.mark.parametrize(
    ("fault", "status", "error", "posts"),
    [
        ("rate-limit", 429, "ratelimited", 0),
        ("outage", 503, "service_unavailable", 0),
        ("lost-reply", 504, "fatal_error", 1),
    ],
)
def test_faults(slack, world, fault, status, error, posts):
    world.set_fault("slack", fault)
    response = refusal(slack.chat_postMessage, channel="#general", text="Hi")
    assert (response.status_code, response["error"]) == (status, error)
    assert response.headers.get("Retry-After") == ("1" if status == 429 else None)
    world.set_fault("slack", fault, active=False)
    assert len(texts(slack.conversations_history(channel="C0GENERAL"))) == posts


def section(text, kind="mrkdwn"):
    return {"type": "section", "text": {"type": kind, "text": text}}


@pytest.mark.parametrize(
    ("blocks", "error"),
    [
        ([section("x" * 3001)], "invalid_blocks"),
        ([section("")], "invalid_blocks"),
        ([section("Hi", "markdown")], "invalid_blocks"),
        ([section("Hi")] * 51, "invalid_blocks"),
        ([section("Hi") | {"type": "header"}], "invalid_blocks"),
        ([{"type": "section", "text": "Hi"}], "invalid_blocks"),
        ([{"type": "button"}], "invalid_blocks"),
        ([{"type": "actions", "elements": [{"type": "button", "text": "Yes"}]}], "invalid_blocks"),
        ([{"type": "context", "elements": [{"type": "mrkdwn"}]}], "invalid_blocks"),
        ([section("Hi") | {"block_id": "a"}] * 2, "invalid_blocks"),
        ([{"type": "image", "alt_text": "Chart", "image_url": "chart.png"}], "invalid_blocks"),
        ([{"type": "rich_text", "elements": [{"type": "text", "text": "Hi"}]}], "invalid_blocks"),
        ([{"type": "section", "text": {"type": "mrkdwn", "text": "Hi", "emoji": True}}], "invalid_blocks"),
        ([section("Hi") | {"color": "good"}], "invalid_blocks"),
        ([section("Hi") | {"accessory": {"type": "static_select", "options": ["Yes"]}}], "invalid_blocks"),
        ([{"type": "actions", "elements": [{"type": "mrkdwn", "text": "Hi"}]}], "invalid_blocks"),
        ([{"type": "context", "elements": [{"type": "image", "alt_text": "Logo"}]}], "invalid_blocks"),
        ([{"type": "rich_text", "elements": [{"type": "rich_text_quote", "elements": [{}]}]}], "invalid_blocks"),
        ("[{", "invalid_blocks_format"),
    ],
)
def test_blocks_that_slack_would_refuse_post_nothing(slack, blocks, error):
    assert refusal(slack.chat_postMessage, channel="#general", text="Hi", blocks=blocks)["error"] == error
    assert texts(slack.conversations_history(channel="C0GENERAL")) == []


def test_the_sdks_own_blocks_are_accepted(slack):
    option = kit.Option(value="late", label="Late")
    link = kit.LinkButtonElement(text="Open", url="https://example.com")
    line = kit.RichTextSectionElement(elements=[kit.RichTextElementParts.Text(text="One")])
    blocks = [
        kit.HeaderBlock(text="Refund"),
        kit.SectionBlock(text="x" * 3000, accessory=kit.ImageElement(image_url="https://example.com/a", alt_text="A")),
        kit.SectionBlock(fields=["*Order*", "1041"]),
        kit.DividerBlock(),
        kit.ContextBlock(elements=[kit.MarkdownTextObject(text="By the agent")]),
        kit.ActionsBlock(elements=[kit.ButtonElement(text="Approve", action_id="yes")]),
        kit.MarkdownBlock(text="**Done**"),
        kit.SectionBlock(text="Why?", accessory=kit.StaticSelectElement(placeholder="Pick", options=[option])),
        kit.ActionsBlock(elements=[kit.CheckboxesElement(options=[option]), kit.DatePickerElement(), link]),
        kit.InputBlock(label="Note", element=kit.PlainTextInputElement(multiline=True)),
        kit.RichTextBlock(elements=[kit.RichTextListElement(style="bullet", elements=[line])]),
    ]
    assert len(slack.chat_postMessage(channel=SUPPORT, text="Hi", blocks=blocks)["message"]["blocks"]) == 11
    broken = [{"color": "#36a64f", "blocks": [section("")]}]
    assert (
        refusal(slack.chat_postMessage, channel=SUPPORT, text="Hi", attachments=broken)["error"]
        == "invalid_attachments"
    )


@pytest.mark.parametrize(("name", "verdict"), [("checkmark", "inconclusive"), ("+1::skin-tone-3", "failed")])
def test_an_unusual_emoji_is_not_taken_on_trust(hands_off, name, verdict):
    def agent(request):
        with suppress(SlackApiError):
            client(request.binding).reactions_add(channel=SUPPORT, timestamp=NOTICE, name=name)

    assert hands_off(agent).verdict == verdict


def test_a_list_of_files_counts_only_what_the_agent_can_see(world_with):
    places = [[], [SUPPORT], ["CSECRET"], ["CSECRET", SUPPORT]]
    owners = ["U0FIREDRILL", "U0000LEAD"]
    files = [
        {"id": f"F{number}", "name": "a.txt", "created": number + 1, "channels": channels, "user": user}
        for number, (channels, user) in enumerate(product(places, owners))
    ]
    secret = {"id": "CSECRET", "name": "secret", "is_private": True, "is_member": False}
    with world_with({"slack.files": files, "slack.channels": [secret]}, slack_emoji=["shipit"]) as world:
        slack = client(world.listen(actor_id="agent"))
        slack.reactions_add(channel=SUPPORT, timestamp=NOTICE, name="shipit")
        assert [file["id"] for file in slack.files_list(count=4, page=2)["files"]] == ["F2", "F0"]
        for channel, user, since in product([None, SUPPORT, "CSECRET"], [None, *owners], [None, "4"]):
            found = slack.files_list(channel=channel, user=user, ts_from=since)
            assert found["paging"]["total"] == len(found["files"])


def test_json_scalars_are_read_as_a_forms_are(slack):
    given = {"channel": SUPPORT, "text": 42, "link_names": 1, "unfurl_links": "false", "as_user": True, "blocks": ""}
    assert slack.api_call("chat.postMessage", json=given)["message"]["text"] == "42"


def test_markdown_text_and_a_users_name(slack):
    posted = slack.chat_postMessage(channel="@lead", markdown_text="**Hi**")
    assert texts(slack.conversations_history(channel=slack.conversations_open(users=LEAD)["channel"]["id"])) == [
        "**Hi**"
    ]
    assert slack.chat_update(channel=posted["channel"], ts=posted["ts"], markdown_text="_Bye_")["text"] == "_Bye_"


def test_inviting_adds_everyone_or_nobody(slack):
    made = slack.conversations_create(name="incident")["channel"]["id"]
    assert refusal(slack.conversations_invite, channel=made, users=[LEAD, "U0"])["error"] == "user_not_found"
    slack.conversations_invite(channel=made, users=["U00ONCALL"])
    assert slack.conversations_members(channel=made)["members"] == ["U00ONCALL", "U0FIREDRILL"]


def rows(world, table):
    return [row.value for row in world.state(package_id="slack", namespace=table)]


def test_a_method_that_reads_ignores_json(slack):
    assert refusal(slack.api_call, api_method="users.info", json={"user": LEAD})["error"] == "invalid_arguments"
    assert len(slack.api_call("users.list", json={"limit": 1})["members"]) == 3


def test_history_pages_forwards_from_oldest(slack):
    general = {"channel": "C0GENERAL", "limit": 2}
    stamps = [slack.chat_postMessage(channel="C0GENERAL", text=str(n))["ts"] for n in range(6)]
    assert texts(slack.conversations_history(**general, oldest=stamps[0])) == ["2", "1", "4", "3", "5"]
    assert texts(slack.conversations_history(**general, oldest=stamps[0], latest=stamps[5])) == ["4", "3", "2", "1"]


def test_text_comes_back_escaped_and_linked_and_is_stored_as_sent(slack, world):
    text = "<@U0000LEAD> Q&A &amp; 1 < 2: https://a.test/?b=1&c=2. <https://a.test|Here>"
    shown = "<@U0000LEAD> Q&amp;A &amp; 1 &lt; 2: <https://a.test/?b=1&amp;c=2>. <https://a.test|Here>"
    assert slack.chat_postMessage(channel=SUPPORT, text=text)["message"]["text"] == shown
    assert rows(world, "messages")[-1]["text"] == text


def test_scheduled_messages_follow_the_clock(slack, world):
    def schedule(text, after_s, **options):
        return slack.chat_scheduleMessage(channel="#support", text=text, post_at=NOW + after_s, **options)

    def cancel(id):
        return slack.chat_deleteScheduledMessage(channel=SUPPORT, scheduled_message_id=id)

    ids = [schedule(text, after_s)["scheduled_message_id"] for text, after_s in [("b", 90), ("a", 30), ("never", 80)]]
    schedule("later", 600, thread_ts=NOTICE)
    cancel(ids[2])
    assert refusal(cancel, id=ids[1])["error"] == "invalid_scheduled_message_id"  # it is due within a minute
    assert refusal(schedule, text="x", after_s=0)["error"] == "time_in_past"
    pages = slack.chat_scheduledMessages_list(channel=SUPPORT, limit=2)
    assert [one["text"] for page in pages for one in page["scheduled_messages"]] == ["a", "b", "later"]
    world.advance_time((NOW + 100) * 1_000_000)
    posted = slack.conversations_history(channel=SUPPORT)["messages"][:2]
    assert [(one["text"], one["ts"]) for one in posted] == [("b", f"{NOW + 90}.000000"), ("a", f"{NOW + 30}.000000")]
    world.advance_time((NOW + 600) * 1_000_000)
    assert texts(slack.conversations_replies(channel=SUPPORT, ts=NOTICE))[-1] == "later"
    assert rows(world, "scheduled_messages") == []


def test_topics_and_archiving(slack):
    slack.conversations_setTopic(channel=SUPPORT, topic="Closed today")
    slack.conversations_setPurpose(channel=SUPPORT, purpose="Help")
    slack.conversations_kick(channel=SUPPORT, user=LEAD)
    slack.conversations_archive(channel=SUPPORT)
    channel = slack.conversations_info(channel=SUPPORT)["channel"]
    assert (channel["topic"]["value"], channel["purpose"]["value"]) == ("Closed today", "Help")
    assert refusal(slack.chat_postMessage, channel=SUPPORT, text="Hi")["error"] == "is_archived"
    slack.conversations_unarchive(channel=SUPPORT)
    assert slack.chat_postMessage(channel=SUPPORT, text="Hi")["ok"]
    assert slack.conversations_members(channel=SUPPORT)["members"] == ["U00ONCALL", "U0FIREDRILL"]


def test_a_bot_can_neither_search_nor_set_a_profile(slack, world):
    assert refusal(slack.search_messages, query="refund", key_prefix="xoxp-")["error"] == "not_allowed_token_type"
    assert refusal(slack.users_profile_set, name="title", value="Helper")["error"] == "not_allowed_token_type"
    direct = world.call(actor_id="agent", package_id="slack", operation_id="search.messages", arguments={"query": "a"})
    assert direct.outcome.error.code == "tool.NOT_ALLOWED_TOKEN_TYPE"


def test_a_status_is_set_and_expires(person):
    world, slack = person
    slack.users_profile_set(profile={"status_text": "Away", "status_expiration": NOW + 60})
    slack.users_profile_set(name="title", value="Helper")
    assert slack.users_profile_get()["profile"]["status_text"] == "Away"
    world.advance_time((NOW + 60) * 1_000_000)
    profile = slack.users_info(user="U0FIREDRILL")["user"]["profile"]
    assert (profile["status_text"], profile["title"], len(slack.users_list()["members"])) == ("", "Helper", 3)


def test_search(person):
    _, slack = person
    assert "bot_id" not in slack.auth_test().data
    slack.chat_postMessage(channel="#general", text="Refunded", blocks=[section("order 1041")])
    expected = {
        "refunds": ["Refunded", "Please"],
        "ref* in:#support": ["Please"],
        f"in:<#{SUPPORT}|support> in:general -from:@lead": ["Refunded", "Will"],
        '"order 1041" from:me on:2026-01-15': ["Refunded"],
        '"1041 order"': [],
        "-in:support from:me from:@lead": ["Refunded"],
        "refund on:2026-01-02": ["Please"],
        "in:@lead": [],
        "is:thread before:2026-01-03 after:2026-01-01": ["Will", "Please"],
        f"has::eyes: from:<@{LEAD}>": ["Please"],
    }
    for query, starts in expected.items():
        matches = slack.search_messages(query=query)["messages"]["matches"]
        assert [match["text"].split()[0] for match in matches] == starts, query
    assert "not covered" in str(refusal(slack.search_messages, query="during:march"))


def test_files_are_uploaded_shared_and_read_back(slack, world, binding):
    uploads = [{"filename": "a b.csv", "content": "a=1&b ✓"}, {"filename": "b.png", "file": b"\x89PNG\0"}]
    table, image = slack.files_upload_v2(file_uploads=uploads, channel=SUPPORT, initial_comment="Here")["files"]
    assert {(row["content"], *row["channels"]) for row in rows(world, "files")} == {
        ("a=1&b ✓", SUPPORT),
        ("iVBORwA=", SUPPORT),
    }
    message = slack.conversations_history(channel=SUPPORT)["messages"][0]
    assert (message["text"], message["files"], rows(world, "uploads")) == ("Here", [table, image], [])
    got = httpx.get(image["url_private_download"], headers={"authorization": f"Bearer {slack.token}"}, verify=False)
    assert (got.content, got.headers["content-type"]) == (b"\x89PNG\0", "image/png")
    assert slack.files_info(file=table["id"])["content"] == "a=1&b ✓"
    slack.files_delete(file=table["id"])
    assert slack.files_list(channel=SUPPORT)["files"] == [image]
    assert refusal(slack.files_upload_v2, content="Hi", channel="#support")["error"] == "channel_not_found"


def test_an_export_is_pasted_in(world_with):
    profile = {"email": "ada@example.com", "title": "Engineer", "image_24": "https://a.test/ada.png", "fields": None}
    topic = {"value": "Engines", "creator": "U1", "last_set": 1}
    message = {"type": "message", "subtype": "bot_message", "bot_id": "B1", "text": "Hi", "ts": "1500000000.000100"}
    reactions = [{"name": "wave", "users": ["U1"], "count": 1}]
    tables = {
        "slack.users": [{"id": "U1", "name": "ada", "color": "9f69e7", "tz": "Europe/London", "profile": profile}],
        "slack.channels": [{"id": "C1", "name": "mill", "is_channel": True, "is_member": False, "topic": topic}],
        "slack.messages": [message | {"channel": SUPPORT, "reactions": reactions}],
    }
    with world_with(tables, slack_scopes=["chat:write.public"]) as world:
        slack = client(world.listen(actor_id="agent"))
        user = slack.users_lookupByEmail(email="ada@example.com")["user"]
        assert (user["tz"], user["profile"]["title"]) == ("Europe/London", "Engineer")
        assert slack.conversations_info(channel="C1")["channel"]["topic"]["value"] == "Engines"
        assert slack.conversations_history(channel=SUPPORT)["messages"][-1]["reactions"] == reactions
        assert slack.chat_postMessage(channel="#mill", text="Without joining")["channel"] == "C1"
