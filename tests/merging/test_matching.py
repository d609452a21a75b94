import mpitrace
from mpitrace.model.layout import ABSENT, Operation
from tests.synthetic import Rank, write_run


def texts(trace):
    return " | ".join(notice.text for notice in trace.run.notices)


def test_receives_pair_in_the_order_posted_not_completed(tmp_path):
    sender, receiver = Rank(0, 2), Rank(1, 2)
    sender.send(1, 0, 1, size=1)
    sender.send(1, 2, 3, size=2)
    receiver.post_receive(1, ABSENT, 4, 5)
    receiver.post_receive(2, 0, 6, 7)
    receiver.wait(2, 8, 20)
    receiver.wait(1, 21, 30, peer=0, tag=0)
    messages = mpitrace.load(write_run(tmp_path, [sender, receiver])).messages
    assert messages[["bytes", "receive_ns"]].tolist() == [(1, 30), (2, 20)]


def test_messages_without_a_partner_are_counted(tmp_path):
    sender, receiver = Rank(0, 2), Rank(1, 2)
    for tag in (1, 2, 2):
        sender.send(1, tag, tag + 1, tag=tag)
    receiver.receive(0, 5, 6, tag=2)
    receiver.receive(0, 7, 8, tag=3)
    trace = mpitrace.load(write_run(tmp_path, [sender, receiver]))
    assert trace.run.messages == 1
    assert "2 sends and 1 receive found no partner" in texts(trace)


def test_pairs_that_threads_make_ambiguous_constrain_no_clock(tmp_path):
    ranks = [Rank(0, 2, "a"), Rank(1, 2, "b")]
    for thread in (1, 2):
        ranks[0].send(1, thread, 10, thread=thread)
        ranks[1].receive(0, 10 * thread, 10 * thread + 5)
    ranks[1].send(0, 50, 60)
    ranks[0].receive(1, 50, 70)
    trace = mpitrace.load(write_run(tmp_path, ranks))
    assert trace.run.messages == 3
    assert trace.run.clock_bound_ns is None
    assert "2 messages is uncertain" in texts(trace)


def test_receives_behind_an_unresolved_wildcard_are_uncertain(tmp_path):
    sender, receiver = Rank(0, 2), Rank(1, 2)
    sender.send(1, 0, 1)
    sender.send(1, 2, 3)
    receiver.post_receive(1, ABSENT, 4, 5)
    receiver.receive(0, 6, 7)
    assert "1 message is uncertain" in texts(mpitrace.load(write_run(tmp_path, [sender, receiver])))


def test_collectives_stop_being_matched_where_ranks_disagree(tmp_path):
    ranks = [Rank(0, 2), Rank(1, 2)]
    for rank, second in zip(ranks, ["MPI_Allreduce", "MPI_Barrier"], strict=True):
        rank.collective(0, 10)
        rank.collective(20, 30, second, Operation.BARRIER)
        rank.collective(40, 50)
    trace = mpitrace.load(write_run(tmp_path, ranks))
    assert trace.run.collectives == 1
    assert "4 collective calls were not matched" in texts(trace)
