"""A broker that checks rights, and a user who may read the topic but not join the group."""

import json

import pytest
from confluent_kafka import admin

from support import loaded, refused
from throwaway_kafka import ThrowawayKafka
from topics import Topic, ids

SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


@pytest.fixture(scope="module")
def guarded_topic():
    with ThrowawayKafka(SETTINGS) as broker:
        topic = Topic(broker.brokers)
        no_groups = admin.AclBinding(
            *(admin.ResourceType.GROUP, "*", admin.ResourcePatternType.LITERAL),
            *("User:*", "*", admin.AclOperation.ALL, admin.AclPermissionType.DENY),
        )
        topic.admin.create_acls([no_groups])[no_groups].result()
        yield topic


def test_messages_are_loaded_and_shown_without_a_right_to_the_group(
    db, guarded_topic, consume, sql
):
    db.execute("CREATE TABLE t (id int)")
    # Such a session would hold up the end for an hour, if it were heeded.
    hour = ["-X", "session.timeout.ms=3600000", "-X", "max.poll.interval.ms=3600000"]
    result = loaded(
        consume(guarded_topic.send("1", "2"), "--format", "csv", "--target", "t", *hour)
    )
    assert "Group authorization failed" in result.stderr
    assert ids(db) == [1, 2]
    [shown] = json.loads(sql("SHOW KAFKA MESSAGE c PARTITION 0 OFFSET 1", "--json"))
    assert shown["value"] == "2"


def test_starting_from_a_forbidden_group_names_the_missing_right(db, guarded_topic, consume):
    db.execute("CREATE TABLE t (id int)")
    result = consume(guarded_topic, "--format", "csv", "--target", "t", "--start-from", "group")
    refused(result, "Group authorization failed")
    assert ids(db) == []
