"""An earlier release's consumers, with their settings, offsets and dead letters."""

from confluent_kafka import TopicCollection

from support import wait_until
from topics import ids, ogg, status, wait_for_rows


def insert(number, position):
    return ogg("I", {"id": number}, table="SHOP.ITEM", pos=f"{position:020}")


def test_its_consumer_goes_on(release, db, topic, task, worker):
    topic.send(insert(1, 10), "not JSON", insert(2, 20))
    described = topic.admin.describe_topics(TopicCollection([topic.name]))[topic.name].result()

    def store():
        db.execute("CREATE TABLE t (id int)")
        task(topic, "map = 'shop.item=t', ignore_pos = off, dead_letter_table = dead")
        process = worker()
        wait_for_rows(db, 2)
        process.terminate()
        process.wait()

    varying = {"topic": topic.name, "brokers": topic.brokers, "topic_id": described.topic_id}
    release.restore("kafka", store, **varying)
    topic.send(insert(2, 20), "{", insert(3, 30))
    worker()
    wanted = [(5, 1, 2)]
    wait_until(lambda: status(db, "commit_offset, duplicates, dead_letters") == wanted, "the rest")
    assert (ids(db), db.value("SELECT count(*) FROM dead")) == ([1, 2, 3], 2)
