// Whose turn it is, quotas, cancelling, forecasts, and workers that are held back.
#include <absl/strings/str_join.h>

#include <thread>

#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

class QueueTest : public SchedulerTest {
 protected:
  // A new spec each time.
  JobTemplate NextOrder(int most_cores = 4) {
    static const JobTemplate kSample = JobTemplateFor("--sample");
    JobTemplate job_template = kSample;
    job_template.spec.add_bazel_flags(absl::StrCat("--define=n=", ++orders));
    job_template.needs.set_most_cores(most_cores);
    return JobTemplate::For(job_template.spec, job_template.needs, ShippedCatalog());
  }

  int64_t Ask(const std::string& user, v1::Asker::Priority priority = v1::Asker::NORMAL, int most_cores = 4) {
    return Must(Submit(NextOrder(most_cores), /*force=*/false, user, priority)).job().id();
  }

  void AskMany(const std::string& user, int count) {
    SubmitCall call{User(user)};
    while (std::ssize(call.submissions) < count) call.submissions.push_back({NextOrder()});
    Must(scheduler->Submit(call));
  }

  // Has one worker build so many jobs, and returns their ids.
  std::vector<int64_t> Build(int count, absl::Duration each = absl::Seconds(1)) {
    std::vector<int64_t> ids;
    for (int i = 0; i < count; ++i) {
      const v1::Assignment assignment = Sync("a");
      ids.push_back(assignment.job_id());
      now += each;
      Must(Succeed(assignment));
    }
    return ids;
  }

  absl::Status Drain(const std::string& name, bool undo) const {
    v1::DrainWorkerRequest request;
    request.set_name(name);
    request.set_undo(undo);
    return scheduler->Drain(request, Administrator());
  }

  v1::Hold HoldOn(const std::string& name) const {
    for (const v1::Worker& worker : scheduler->reader().Workers()) {
      if (worker.name() == name) return worker.hold();
    }
    throw std::runtime_error("no worker is named " + name);
  }

  int orders = 0;
};

TEST_F(QueueTest, AMatrixHoweverOldDoesNotBlockAColleaguesSingleBuild) {
  AskMany("ann", 200);
  Build(10, absl::Hours(5));
  const v1::Assignment running = Sync("a");
  const int64_t single = Ask("bob");
  EXPECT_EQ(Job(single).queue_position(), 1);
  now += absl::Hours(7);
  Must(Succeed(running));
  EXPECT_THAT(Build(3), ElementsAre(single, 12, 13));
}

TEST_F(QueueTest, UsersTakeTurnsAndShareTheWorkersEvenly) {
  AskMany("ann", 10);
  AskMany("bob", 10);
  AskMany("cy", 1);
  EXPECT_EQ(Job(11).queue_position(), 2);
  EXPECT_THAT(Build(5), ElementsAre(1, 11, 21, 2, 12));
  std::vector<int64_t> running;
  for (const char* name : {"b", "c", "d", "e"}) running.push_back(Sync(name).job_id());
  EXPECT_THAT(running, ElementsAre(3, 13, 4, 14));
}

TEST_F(QueueTest, PriorityComesFirstAndAskingAgainChangesIt) {
  const int64_t low = Ask("ann", v1::Asker::LOW);
  const JobTemplate job_template = NextOrder();
  const int64_t cancelled = Must(Submit(job_template, /*force=*/false, "ann")).job().id();
  const int64_t normal = Ask("bob");
  const int64_t high = Ask("ann", v1::Asker::HIGH);
  Must(Submit(job_template, /*force=*/false, "ann", v1::Asker::HIGH));
  Restart();
  EXPECT_THAT(Build(4), ElementsAre(cancelled, high, normal, low));
}

TEST_F(QueueTest, ALowJobAgesPastAnEndlessStreamOfHighOnes) {
  const int64_t low = Ask("bob", v1::Asker::LOW);
  int hours = 0;
  for (Ask("ann", v1::Asker::HIGH); Build(1, absl::Hours(1)).front() != low && hours < 100; ++hours)
    Ask("ann", v1::Asker::HIGH);
  EXPECT_EQ(hours, 12);
}

TEST_F(QueueTest, ALargeJobIsNotStarvedBySmallOnes) {
  const auto sync = [&] {
    Must(scheduler->Sync(Hello("a", ""), WorkerCalled("a")));
    Must(scheduler->Tick());
    return scheduler->reader().AssignmentsFor("a", "first").assignments();
  };
  for (int i = 0; i < 60; ++i) Ask("ann", v1::Asker::NORMAL, /*most_cores=*/1);
  ASSERT_EQ(sync().size(), 4);
  const int64_t large = Ask("bob");
  int small_ones = 0;
  for (; Job(large).state() == v1::Job::WAITING && small_ones < 50; ++small_ones) {
    now += absl::Seconds(10);
    Must(Succeed(sync()[0]));
    sync();
  }
  EXPECT_EQ(small_ones, 2) << "it starts once it can have half of the worker";
}

TEST_F(QueueTest, ALargeJobIsNotStarvedWhileItsOwnerHasOthersRunning) {
  const auto sync = [&](const std::string& name) {
    Must(scheduler->Sync(Hello(name, name == "small" ? "worker { machine { memory_mb: 7000 } }" : ""),
                         WorkerCalled(name)));
    return scheduler->reader().AssignmentsFor(name, "first").assignments();
  };
  for (int i = 0; i < 60; ++i) Ask("ann", v1::Asker::NORMAL, /*most_cores=*/1);
  sync("large");
  for (int i = 0; i < 4; ++i) Ask("bob", v1::Asker::NORMAL, /*most_cores=*/1);
  sync("small");
  JobTemplate job_template = NextOrder();
  job_template.needs.set_memory_mb(15000);
  const int64_t large = Must(Submit(job_template, /*force=*/false, "bob")).job().id();
  for (int i = 0; i < 60; ++i) Ask("bob", v1::Asker::NORMAL, /*most_cores=*/1);
  int rounds = 0;
  for (; Job(large).state() == v1::Job::WAITING && rounds < 40; ++rounds) {
    for (const char* name : {"large", "small"}) {
      now += absl::Seconds(1);
      const auto running = sync(name);
      if (running[0].job_id() != large) Must(Succeed(running[0]));
      sync(name);
    }
  }
  EXPECT_LE(rounds, 10);
}

TEST_F(QueueTest, AWorkerThatIsKeptForAMatrixStillGoesToANewcomer) {
  const auto sync = [&] { return Sync("a", "worker { machine { cores: 5 } }").job_id(); };
  AskMany("ann", 5);
  const v1::Assignment running = Sync("a", "worker { machine { cores: 5 } }");
  const int64_t single = Ask("bob");
  now += absl::Hours(1);
  Must(Succeed(running));
  EXPECT_EQ(sync(), single);
}

TEST_F(QueueTest, AnOldLowMatrixDoesNotDragItsOwnersNormalJobDown) {
  for (int i = 0; i < 20; ++i) Ask("ann", v1::Asker::LOW);
  AskMany("bob", 50);
  Build(8, absl::Hours(1));
  const int64_t normal = Ask("ann");
  EXPECT_THAT(Build(2), Contains(normal));
}

TEST_F(QueueTest, AskingAgainWithoutAPriorityKeepsIt) {
  const JobTemplate job_template = NextOrder();
  Must(Submit(job_template, /*force=*/false, "ann", v1::Asker::HIGH));
  EXPECT_EQ(Must(Submit(job_template, /*force=*/false, "ann", {})).job().askers(0).priority(), v1::Asker::HIGH);
}

TEST_F(QueueTest, WhatIsStoredWithACallsJobsStandsOrFallsWithThem) {
  SubmitCall call{User("ann"), {}, {{NextOrder()}, {NextOrder()}}};
  call.store_with_jobs = [](Sqlite&, const std::vector<int64_t>& ids) {
    return absl::InternalError(absl::StrJoin(ids, " "));
  };
  EXPECT_EQ(scheduler->Submit(call).status(), absl::InternalError("1 2"));
  EXPECT_TRUE(Must(ReadActiveJobs(*database)).empty());
}

TEST_F(QueueTest, AJobThatShouldEndInTimeUsesTheRoomThatIsKeptForALargeOne) {
  const auto quick = [&] {
    JobTemplate job_template = NextOrder(/*most_cores=*/1);
    job_template.preflight = true;
    return Must(Submit(job_template, /*force=*/false, "cy")).job().id();
  };
  Ask("ann");
  Build(1, absl::Hours(5));
  quick();
  Build(1, absl::Minutes(10));
  Ask("ann", v1::Asker::NORMAL, /*most_cores=*/3);
  Sync("a");
  now += absl::Seconds(10);
  const int64_t large = Ask("bob", v1::Asker::HIGH);
  const int64_t slow = Ask("dee", v1::Asker::NORMAL, /*most_cores=*/1);
  EXPECT_EQ(Job(quick()).state(), v1::Job::RUNNING);
  EXPECT_EQ(Job(slow).state(), v1::Job::WAITING);
  EXPECT_EQ(Job(large).state(), v1::Job::WAITING);
}

TEST_F(QueueTest, AQuotaRefusesAWholeBatchAndBindsOnlyItsUser) {
  policy.jobs_per_user = 3;
  policy.high_per_user = 1;
  Restart();
  Ask("ann", v1::Asker::HIGH);
  const absl::Status over =
      scheduler->Submit({User("ann"), v1::Asker::NORMAL, {{NextOrder()}, {NextOrder()}, {NextOrder()}}}).status();
  EXPECT_THAT(over.ToString(), HasSubstr("FAILED_PRECONDITION: ann would have 4 jobs"));
  EXPECT_THAT(Submit(NextOrder(), false, "ann", v1::Asker::HIGH).status().ToString(),
              HasSubstr("2 jobs of high priority"));
  EXPECT_EQ(Ask("bob", v1::Asker::HIGH), 2);
  Must(scheduler->Cancel(1, User("ann")));
  AskMany("ann", 3);
}

TEST_F(QueueTest, TheQuotaOfRunningJobsLeavesWorkersToOthersAndIsGivenAsTheReason) {
  policy.running_per_user = 1;
  Restart();
  AskMany("ann", 2);
  EXPECT_EQ(Sync("a").job_id(), 1);
  EXPECT_EQ(Sync("b").job_id(), 0);
  EXPECT_EQ(Job(2).waiting_reason(), "ann has 1 running, which is the quota");
  EXPECT_EQ(Job(Ask("bob")).state(), v1::Job::RUNNING);
}

TEST_F(QueueTest, SubmissionsThatArriveTogetherKeepToTheQuotaAndShareEqualJobs) {
  policy.jobs_per_user = 20;
  Restart();
  std::vector<JobTemplate> all;
  while (all.size() < 30) all.push_back(NextOrder());
  std::atomic<int> created = 0;
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (const JobTemplate& job_template : all)
          created += Submit(job_template).value_or(v1::SubmitResponse()).outcome() == v1::SubmitResponse::CREATED;
      });
    }
  }
  EXPECT_EQ(created, 20);
  EXPECT_EQ(Must(ReadActiveJobs(*database)).size(), 20U);
}

TEST_F(QueueTest, CancellingASharedJobWithdrawsOnlyThatUser) {
  const JobTemplate job_template = NextOrder();
  for (const char* user : {"ann", "bob"}) Must(Submit(job_template, /*force=*/false, user));
  const v1::Assignment assignment = Sync("a");
  EXPECT_TRUE(absl::IsPermissionDenied(scheduler->Cancel(1, User("cy"))));
  EXPECT_TRUE(absl::IsPermissionDenied(scheduler->Cancel(1, User("ann"), /*for_everyone=*/true)));
  for (int repeat = 0; repeat < 2; ++repeat) {
    Must(scheduler->Cancel(1, User("ann")));
    Restart();
    EXPECT_EQ(Sync("a").attempt_id(), assignment.attempt_id());
  }
  Must(scheduler->Cancel(1, User("bob")));
  EXPECT_EQ(Job().state(), v1::Job::CANCELLED);
  std::vector<std::string> audit_events;
  const v1::ListAuditResponse audit = Must(ListAudit(*database, {}));
  for (const v1::AuditEntry& entry : audit.entries())
    audit_events.push_back(entry.user() + " " + entry.action() + " " + entry.subject());
  EXPECT_THAT(audit_events,
              ElementsAre("bob cancel job 1", "ann withdraw job 1", "bob join job 1", "ann submit job 1"));
}

TEST_F(QueueTest, TimesComeFromPastBuildsAndAreAbsentWithoutThem) {
  AskMany("ann", 6);
  Sync("a");
  EXPECT_FALSE(Job(1).has_expected_end_time());
  EXPECT_FALSE(Job(2).has_expected_start_time());
  for (const int hours : {5, 1, 4}) Build(1, absl::Hours(hours));
  Restart();
  const absl::Time start = now;
  Sync("a");
  EXPECT_EQ(FromTimestamp(Job(4).expected_end_time()), start + absl::Hours(4));
  EXPECT_EQ(Job(6).queue_position(), 2);
  EXPECT_EQ(FromTimestamp(Job(6).expected_start_time()), start + absl::Hours(8));
  EXPECT_EQ(FromTimestamp(Job(6).expected_end_time()), start + absl::Hours(12));

  now += absl::Hours(6);
  scheduler->RecordProgress(Sync("a").attempt_id(), Proto<v1::Progress>("actions_done: 30 actions_total: 40"));
  EXPECT_EQ(FromTimestamp(Job(4).expected_end_time()), start + absl::Hours(8)) << "once late, the counts decide";
}

TEST_F(QueueTest, EachRetryWaitsLongerAlsoAcrossARestart) {
  policy.retry = absl::Seconds(10);
  Restart();
  Ask("ann");
  for (const int pause : {10, 60}) {
    Must(scheduler->EndAttempt(Sync("a").attempt_id(), {v1::Attempt::WORKER_FAULT}));
    Restart();
    now += absl::Seconds(pause - 1);
    EXPECT_EQ(Sync("a").job_id(), 0);
    EXPECT_THAT(Job().waiting_reason(), HasSubstr("the next follows " + absl::FormatDuration(absl::Seconds(pause))));
    now += absl::Seconds(1);
    EXPECT_EQ(Sync("a").job_id(), 1);
  }
}

TEST_F(QueueTest, ADrainedWorkerFinishesItsJobAndGetsNoMoreUntilThatIsUndone) {
  AskMany("ann", 2);
  const v1::Assignment assignment = Sync("a");
  Must(Drain("a", /*undo=*/false));
  EXPECT_TRUE(absl::IsNotFound(Drain("typo", /*undo=*/false)));
  Restart();
  Must(Succeed(assignment));
  EXPECT_EQ(Sync("a", "run_id: 'second'").job_id(), 0);
  EXPECT_THAT(Job(2).waiting_reason(), HasSubstr("drained or set aside (a)"));
  Must(Drain("a", /*undo=*/true));
  EXPECT_EQ(Job(2).state(), v1::Job::RUNNING);
}

TEST_F(QueueTest, AWorkerThatFailsWhatOthersBuildIsSetAsideButNotOneWhoseJobsFailEverywhere) {
  const auto fail_on_a_then = [&](v1::Attempt::State on_b) {
    const JobTemplate job_template = NextOrder();
    for (const auto& [name, state] : {std::pair{"a", v1::Attempt::FAILED}, {"b", on_b}}) {
      Must(Submit(job_template));
      const v1::Assignment assignment = Sync(name);
      now += absl::Seconds(1);
      Must(state == v1::Attempt::SUCCEEDED ? Succeed(assignment)
                                           : scheduler->EndAttempt(assignment.attempt_id(), {state, "gcc crashed"}));
    }
  };
  for (int i = 0; i < 4; ++i) fail_on_a_then(v1::Attempt::FAILED);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(HoldOn("a").kind(), v1::Hold::KIND_UNSPECIFIED);
    fail_on_a_then(v1::Attempt::SUCCEEDED);
  }
  Restart();
  const int64_t next = Ask("ann");
  EXPECT_EQ(Sync("a").job_id(), 0);
  EXPECT_EQ(HoldOn("a").reason(), "it failed jobs 9, 11 and 13, which others then built; the last: gcc crashed");

  Must(scheduler->Cancel(next, User("ann")));
  Must(Drain("a", /*undo=*/true));
  scheduler->Disconnect("a", "first");
  fail_on_a_then(v1::Attempt::SUCCEEDED);
  EXPECT_EQ(HoldOn("a").kind(), v1::Hold::KIND_UNSPECIFIED) << "what it failed before is forgiven";
}

TEST_F(QueueTest, ABrokenMachineCannotUseUpTheQueuesTries) {
  policy.retry = absl::Seconds(10);
  Restart();
  AskMany("ann", 30);
  Sync("good");
  int faults = 0;
  for (int second = 0; second < 600; ++second, now += absl::Seconds(1)) {
    Sync("good");
    if (const v1::Assignment assignment = Sync("broken"); assignment.job_id() != 0) {
      Must(scheduler->EndAttempt(assignment.attempt_id(), {v1::Attempt::WORKER_FAULT}));
      ++faults;
    }
  }
  EXPECT_LE(faults, 8);
  EXPECT_THAT(HoldOn("broken").reason(), HasSubstr("jobs in a row"));
  EXPECT_EQ(Must(ReadActiveJobs(*database)).size(), 30U);
}

TEST_F(QueueTest, RevokingAWorkersTokenTakesItsJobAndItsCacheAtOnce) {
  Ask("ann");
  const v1::Assignment assignment = Sync("a");
  Must(scheduler->OpenCache(assignment.attempt_id(), "print", "digest"));
  EXPECT_TRUE(absl::IsPermissionDenied(scheduler->reader().CheckOwner(assignment.attempt_id(), "b")));
  Restart();
  Must(scheduler->EvictWorkersOfToken("another"));
  EXPECT_TRUE(grants.Find("digest"));
  Must(scheduler->EvictWorkersOfToken("worker"));
  EXPECT_FALSE(grants.Find("digest"));
  EXPECT_EQ(Job().state(), v1::Job::WAITING);
}

}  // namespace
}  // namespace wheelfarm
