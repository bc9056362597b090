#include <future>

#include "coordinator/db/wheel_records.h"
#include "coordinator/submit/gpu_checks.h"
#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

std::size_t WheelCount(Database& database) { return Must(ListWheels(database, {}, {})).wheels_size(); }

TEST_F(SchedulerTest, EqualSpecsShareAJobAndThenItsWheel) {
  EXPECT_EQ(Submit().outcome(), v1::SubmitResponse::CREATED);
  EXPECT_EQ(Submit().outcome(), v1::SubmitResponse::JOINED);
  EXPECT_EQ(Submit(/*force=*/true).job().id(), 1);
  Must(Succeed(Sync("a")));
  EXPECT_EQ(Submit().outcome(), v1::SubmitResponse::ALREADY_BUILT);
  EXPECT_EQ(Submit(/*force=*/true).job().build_number(), 2);
  EXPECT_EQ(Submit().job().id(), 1) << "the wheel still answers while the forced build runs";
}

TEST_F(SchedulerTest, AKeptWheelOutlastsItsWorkerAndARestartAndNeedsNoCompiler) {
  Submit();
  Must(scheduler->KeepWheel(Sync("a").attempt_id(), Proto<v1::KeptWheel>("file { sha256: 'kept' } glibc: '2.34'")));
  EXPECT_FALSE(Sync("a").has_kept_wheel()) << "the attempt that made it goes on as it began";
  Pass(absl::Hours(25));
  Restart();
  for (const char* glibc : {"2.31", "2.36"}) {
    v1::SyncRequest hello = Hello(glibc, "");
    *hello.mutable_worker()->mutable_toolchains(0) =
        Proto<v1::Toolchain>(absl::StrCat("name: 'host' python: '3.11.2' glibc: '", glibc, "'"));
    Must(scheduler->Sync(hello, WorkerCalled(glibc)));
  }
  const v1::Attempt second = Job().attempts(1);
  EXPECT_EQ(second.worker_name(), "2.36");
  EXPECT_EQ(second.kind(), v1::Attempt::VERIFY);
  EXPECT_EQ(Sync("2.36").kept_wheel().file().sha256(), "kept");
  EXPECT_FALSE(Must(ReadJob(*database, 1)).needs().only_checks()) << "a rebuild starts from these";
}

TEST_F(SchedulerTest, AGpuCheckExistsOnlyWhileAWorkerCouldRunItAndIsNotRepeatedAtOnce) {
  const auto gpu = [](const char* capability) {
    return absl::StrCat("worker { machine { gpus { capability: '", capability, "' } } }");
  };
  const auto report = [](const char* result) {
    return Proto<v1::Report>(absl::StrCat("checks { name: 'gpu' result: ", result, " }"));
  };
  GpuChecks checks(*database, *scheduler, [this] { return now; });
  const auto check_on = [&](const char* name, const char* capability) {
    Sync(name, gpu(capability));
    Must(checks.Tick());
    return Sync(name, gpu(capability));
  };
  Must(Submit(JobTemplateFor("--sample --caps 8.0")));
  Must(
      scheduler->EndAttempt(Sync("builder").attempt_id(), {.state = v1::Attempt::SUCCEEDED,
                                                           .report = report("NOT_RUN"),
                                                           .wheel = Proto<v1::Wheel>("id: 'w' file { sha256: 's' }")}));
  EXPECT_EQ(check_on("ptx-only", "9.0").job_id(), 0);

  const v1::Assignment first = check_on("a", "8.6");
  EXPECT_TRUE(first.only_gpu_check());
  Must(scheduler->EndAttempt(first.attempt_id(), {.state = v1::Attempt::FAILED, .report = report("NOT_RUN")}));
  now += absl::Minutes(1);
  EXPECT_EQ(check_on("a", "8.6").job_id(), 0);
  now += GpuChecks::kPause;
  EXPECT_EQ(check_on("a", "8.6").job_id(), 3);
  Sync("a", "leaving: true");
  Must(checks.Tick());
  EXPECT_EQ(Must(scheduler->reader().GetJob(3)).state(), v1::Job::CANCELLED);

  Must(scheduler->EndAttempt(check_on("b", "8.0").attempt_id(),
                             {.state = v1::Attempt::FAILED, .report = report("FAILED")}));
  EXPECT_EQ(Job().wheel().state(), v1::Wheel::UNPROVEN);
  EXPECT_EQ(Job().wheel().report().checks_size(), 2);
  EXPECT_EQ(Must(Submit(JobTemplateFor("--sample --caps 8.0"))).job().build_number(), 2);

  Must(scheduler->Cancel(5, Administrator()));
  Must(scheduler->StartGpuCheck(Job(), User("ann")));
  Must(scheduler->EndAttempt(check_on("b", "8.0").attempt_id(),
                             {.state = v1::Attempt::SUCCEEDED, .report = report("PASSED")}));
  EXPECT_EQ(Job().wheel().state(), v1::Wheel::PUBLISHED) << "a check that was at fault can be asked for again";
}

TEST_F(SchedulerTest, AWorkerWithoutQemuGetsNoBuildAndTheJobSaysWhy) {
  Submit();
  EXPECT_EQ(Sync("a", "worker { lacks_qemu: true }").job_id(), 0);
  EXPECT_THAT(Job().waiting_reason(), HasSubstr("apt install qemu-user-static"));
}

TEST_F(SchedulerTest, ALostReplyIsRepairedByTheNextSync) {
  Submit();
  const v1::Assignment lost = Sync("a");
  EXPECT_NE(lost.attempt_id(), "");
  EXPECT_EQ(Sync("a").attempt_id(), lost.attempt_id());
  EXPECT_EQ(Sync("b").attempt_id(), "");
}

TEST_F(SchedulerTest, ALeaseLastsWhileItIsRenewed) {
  Submit();
  Sync("a");
  PassWith("b", kLease);
  Sync("a");
  PassWith("b", kLease);
  EXPECT_EQ(Job().attempts_size(), 1);
  Pass(absl::Seconds(1));
  EXPECT_EQ(Job().attempts(0).state(), v1::Attempt::LOST);
  EXPECT_EQ(Job().attempts(1).worker_name(), "b");
}

TEST_F(SchedulerTest, ABuildOutlastsAnOutageThatCutsOffEveryWorkerButNotForEver) {
  Submit();
  const std::string attempt = Sync("a").attempt_id();
  Sync("b");
  Pass(20 * kLease);
  EXPECT_EQ(Sync("b").job_id(), 0) << "it is only the first to be back";
  PassWith("b", absl::Seconds(10));
  EXPECT_EQ(Sync("a").attempt_id(), attempt);
  Pass(absl::Hours(23));
  EXPECT_TRUE(Job().worker_absent());
  Pass(absl::Hours(1) + absl::Seconds(1));
  EXPECT_EQ(Job().attempts(0).state(), v1::Attempt::LOST);
}

TEST_F(SchedulerTest, WorkersAndReadersGoOnWhileAChangeWaitsForTheDisk) {
  Submit();
  const std::string attempt = Sync("a").attempt_id();
  SubmitCall call{User("ann"), v1::Asker::NORMAL, {{JobTemplateFor("--sample --isa avx")}}};
  std::future<void> meanwhile;
  call.store_with_jobs = [&](Sqlite&, const std::vector<int64_t>&) {
    meanwhile = std::async(std::launch::async, [&] {
      Must(scheduler->Sync(Hello("a", ""), WorkerCalled("a")));
      Must(scheduler->Sync(Hello("new", ""), WorkerCalled("new")));
      Must(scheduler->reader().CheckRunning(attempt));
      EXPECT_EQ(Job().state(), v1::Job::RUNNING);
      EXPECT_TRUE(absl::IsNotFound(scheduler->reader().GetJob(2).status()))
          << "nobody sees it before it is on the disk";
    });
    EXPECT_EQ(meanwhile.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    return absl::OkStatus();
  };
  Must(scheduler->Submit(call));
}

TEST_F(SchedulerTest, ALeaseIsAsLongWhenTheClockIsSet) {
  absl::Duration set_by;
  scheduler = Must(Scheduler::Start(
      *database, {&attempt_grants}, [&] { return now + set_by; }, policy, [&] { return now; }));
  Submit();
  Sync("a");
  PassWith("b", kLease / 2);
  for (const int hours : {2, -4}) {
    set_by += absl::Hours(hours);
    PassWith("b", kLease / 5);
    EXPECT_EQ(Job().attempts(0).state(), v1::Attempt::RUNNING);
  }
  PassWith("b", kLease / 5);
  EXPECT_EQ(Job().attempts(0).state(), v1::Attempt::LOST);
}

TEST_F(SchedulerTest, AWorkerIsRememberedAcrossRestartsForAWeek) {
  Sync("a");
  Sync("scratch", "worker { temporary: true }");
  for (int day = 0; day < 6; ++day) {
    Restart();
    Pass(absl::Hours(24));
    ASSERT_EQ(scheduler->reader().Workers().size(), 1);
    EXPECT_FALSE(scheduler->reader().Workers()[0].online());
  }
  Pass(absl::Hours(25));
  Restart();
  EXPECT_TRUE(scheduler->reader().Workers().empty());
}

TEST_F(SchedulerTest, ASupersededAttemptChangesNothing) {
  Submit();
  const v1::Assignment late = Sync("a");
  Must(scheduler->OpenCache(late.attempt_id(), "print", "digest"));
  EXPECT_EQ(grants.Find("digest").value_or(CacheGrant()).name_space, "print");
  PassWith("b", 2 * kLease);
  const v1::Assignment current = Sync("b");

  EXPECT_TRUE(absl::IsAborted(Succeed(late)));
  EXPECT_FALSE(grants.Find("digest"));
  EXPECT_EQ(WheelCount(*database), 0U);
  EXPECT_EQ(Succeed(current), absl::OkStatus());
  EXPECT_EQ(Succeed(current), absl::OkStatus()) << "a report can be repeated";
  EXPECT_TRUE(absl::IsAborted(Succeed(late)));
  EXPECT_EQ(WheelCount(*database), 1U);
}

TEST_F(SchedulerTest, ARestartKeepsTheAttemptAndStartsItsLeaseAfresh) {
  Submit();
  const v1::Assignment before = Sync("a");
  const std::string job = Job().DebugString();
  now += 10 * kLease;
  Restart();
  Pass(kLease);
  EXPECT_EQ(Sync("a").DebugString(), before.DebugString());
  EXPECT_EQ(Job().DebugString(), job);
}

TEST_F(SchedulerTest, FaultsAreRetriedABoundedNumberOfTimesAndHandingBackIsFree) {
  Submit();
  for (int i = 0; i < 2 * policy.max_faults; ++i)
    Must(scheduler->EndAttempt(Sync("a").attempt_id(), {v1::Attempt::HANDED_BACK}));
  for (int i = 0; i < policy.max_faults; ++i) {
    EXPECT_EQ(Job().state(), v1::Job::WAITING);
    Must(scheduler->EndAttempt(Sync("a").attempt_id(), {v1::Attempt::WORKER_FAULT, "disk full"}));
  }
  EXPECT_EQ(Job().state(), v1::Job::FAILED);
  EXPECT_THAT(Job().failure(), HasSubstr("disk full"));
  EXPECT_EQ(Job().diagnosis().cause(), "unknown");
}

TEST_F(SchedulerTest, AJobThatIsOnlyEverHandedBackEnds) {
  Submit();
  for (int i = 0; i < kMaxAttempts; ++i)
    Must(scheduler->EndAttempt(Sync("a").attempt_id(), {v1::Attempt::HANDED_BACK}));
  EXPECT_EQ(Job().state(), v1::Job::FAILED);
}

AttemptEnd Failure(const std::string& retry, int parallel_jobs = 1) {
  AttemptEnd end{.state = v1::Attempt::FAILED, .progress = v1::Progress()};
  end.progress->set_parallel_jobs(parallel_jobs);
  end.diagnosis.set_cause("cause of " + retry);
  end.diagnosis.set_retry(retry);
  return end;
}

TEST_F(SchedulerTest, RunningOutOfMemoryHalvesTheJobsUntilThereIsOne) {
  Submit();
  int jobs = 13;
  for (const int limit : {0, 6, 3, 1}) {
    const v1::Assignment assignment = Sync("a");
    EXPECT_EQ(assignment.most_parallel_jobs(), limit);
    jobs = limit == 0 ? jobs : limit;
    Must(scheduler->EndAttempt(assignment.attempt_id(), Failure("fewer-jobs", jobs)));
    Restart();
  }
  EXPECT_EQ(Job().state(), v1::Job::FAILED);
  EXPECT_EQ(Job().diagnosis().cause(), "cause of fewer-jobs");
}

TEST_F(SchedulerTest, APassingFailureIsRetriedABoundedNumberOfTimesAndALastingOneNever) {
  Submit();
  for (int i = 0; i <= kMaxUnchangedRetries; ++i) {
    EXPECT_EQ(Job().state(), v1::Job::WAITING);
    Must(scheduler->EndAttempt(Sync("a").attempt_id(), Failure("same")));
  }
  EXPECT_EQ(Job().state(), v1::Job::FAILED);
  Submit();
  Must(scheduler->EndAttempt(Sync("a").attempt_id(), Failure("no", 8)));
  EXPECT_EQ(Must(scheduler->reader().GetJob(2)).state(), v1::Job::FAILED);
}

TEST_F(SchedulerTest, AFullDiskSendsTheJobToAnotherWorkerEvenABusyOneAndEndsItIfThereIsNone) {
  Submit();
  const v1::Assignment first = Sync("a");
  Sync("b", "worker { shares { job_id: 9 cores: 4 } }");
  Must(scheduler->EndAttempt(first.attempt_id(), Failure("elsewhere")));
  EXPECT_EQ(Sync("a").attempt_id(), "");
  Must(scheduler->EndAttempt(Sync("b").attempt_id(), Failure("elsewhere")));
  EXPECT_EQ(Job().state(), v1::Job::FAILED);
  EXPECT_EQ(Job().attempts_size(), 2);
}

TEST_F(SchedulerTest, AJobGoesBackToAWorkerThatFailedItRatherThanWaitForNobody) {
  Submit();
  AttemptEnd fault = Failure("elsewhere");
  fault.state = v1::Attempt::WORKER_FAULT;
  Must(scheduler->EndAttempt(Sync("a").attempt_id(), fault));
  EXPECT_EQ(Sync("a").attempt_number(), 2);
}

TEST_F(SchedulerTest, AFailureThatCouldGoElsewhereWaitsForTheOthersAfterARestart) {
  Submit();
  const std::string attempt = Sync("a").attempt_id();
  Restart();
  EXPECT_TRUE(absl::IsUnavailable(scheduler->EndAttempt(attempt, Failure("elsewhere"))));
  Sync("b");
  Must(scheduler->EndAttempt(attempt, Failure("elsewhere")));
  EXPECT_EQ(Sync("b").job_id(), 1);
}

TEST_F(SchedulerTest, OnlyWhatTheCatalogBuildsWritesToTheSharedNamespace) {
  std::set<std::string> written = {"print"};
  for (const std::string& flags :
       std::vector<std::string>{"--patch a", "--patch b", "--bazel-flag=--copt=-g",
                                "--source https://a.test/b.git --ref " + std::string(40, 'a'), "--pip six"}) {
    const int64_t id = Must(Submit(JobTemplateFor("--sample --tf 2.8 " + flags))).job().id();
    Must(scheduler->OpenCache(Sync("a").attempt_id(), "print", "digest"));
    grants.Remove("digest");
    Restart();
    const CacheGrant grant = grants.Find("digest").value_or(CacheGrant{"print"});
    // One user's patches share a namespace.
    EXPECT_EQ(written.insert(grant.name_space).second, flags != "--patch b") << flags;
    EXPECT_NE(grant.name_space, "print") << flags;
    EXPECT_EQ(grant.fallback_name_space, flags == "--pip six" ? "" : "print") << flags;
    EXPECT_TRUE(absl::IsInvalidArgument(scheduler->OpenCache(Sync("a").attempt_id(), "another", "digest").status()));
    Must(scheduler->Cancel(id, Administrator()));
  }
}

TEST_F(SchedulerTest, APreflightIsAJobOfItsOwnAndMakesNoWheel) {
  JobTemplate job_template = JobTemplateFor("--sample");
  job_template.preflight = true;
  Must(Submit(job_template));
  EXPECT_EQ(Submit().outcome(), v1::SubmitResponse::CREATED);
  Restart();
  const v1::Assignment assignment = Sync("a");
  EXPECT_TRUE(assignment.preflight());
  Must(Succeed(assignment));
  EXPECT_EQ(Job().state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(WheelCount(*database), 0U);
}

TEST_F(SchedulerTest, NoJobWaitsForAToolchainThatCannotCome) {
  const JobTemplate job_template = JobTemplateFor("--sample --nccl 2.2");
  Must(Submit(job_template));
  Pass(10 * kLease);
  EXPECT_EQ(Job().state(), v1::Job::WAITING) << "no worker has said what it has";
  for (int i = 0; i < 12; ++i) {
    EXPECT_EQ(Job().state(), v1::Job::WAITING);
    now += kLease / 4;
    Sync("a");
    Pass(absl::ZeroDuration());
  }
  EXPECT_EQ(Job().diagnosis().cause(), "toolchain-unavailable");
  EXPECT_THAT(Submit(job_template).status().ToString(), HasSubstr("parts folder as nccl-2.2"));

  Sync("b", "leaving: true worker { folder { part: 'nccl' version: '2.2.12' origins { folder: 'f' } } }");
  EXPECT_TRUE(Submit(job_template).ok()) << "a worker that has it may come back";
}

TEST_F(SchedulerTest, JustAfterARestartNothingIsRefusedForAWorkerThatMayBeYetToConnect) {
  Submit();
  Sync("a");
  Restart();
  Sync("a");
  EXPECT_TRUE(Submit(JobTemplateFor("--sample --nccl 2.2")).ok());
  now += absl::Seconds(10);
  EXPECT_FALSE(Submit(JobTemplateFor("--sample --nccl 2.3")).ok());
}

TEST_F(SchedulerTest, ARestartedWorkerLosesItsAttemptAtOnceButACopyOfItIsRefused) {
  Submit();
  const v1::Assignment first = Sync("a");
  EXPECT_TRUE(absl::IsAlreadyExists(scheduler->Sync(Hello("a", "run_id: 'second'"), WorkerCalled("a"))));
  scheduler->Disconnect("a", "first");
  EXPECT_NE(Sync("a", "run_id: 'second'").attempt_id(), first.attempt_id());
  EXPECT_EQ(Job().attempts(0).state(), v1::Attempt::LOST);
}

TEST_F(SchedulerTest, AWorkerThatHasLeftGetsNothingThroughALateCall) {
  Sync("a", "leaving: true");
  Submit();
  EXPECT_EQ(Sync("a").attempt_id(), "");
  EXPECT_FALSE(scheduler->reader().Workers().at(0).online());
}

TEST_F(SchedulerTest, AWorkerGetsNoNewJobUntilItHasStoppedTheCancelledOne) {
  Submit();
  const v1::Assignment cancelled = Sync("a");
  Must(scheduler->Cancel(1, Administrator()));
  EXPECT_EQ(scheduler->Cancel(1, Administrator()), absl::OkStatus());
  EXPECT_TRUE(absl::IsAborted(Succeed(cancelled)));
  EXPECT_EQ(Submit().job().state(), v1::Job::WAITING);
  EXPECT_EQ(Sync("a", "worker { shares { job_id: 1 cores: 4 } }").job_id(), 0);
  EXPECT_EQ(Sync("a").job_id(), 2);
}

TEST_F(SchedulerTest, ACommitThatFailsChangesNothing) {
  Submit();
  const v1::Assignment assignment = Sync("a");
  Must(database->Write([](Sqlite& sqlite) {
    return sqlite.RunScript("CREATE TRIGGER fault BEFORE INSERT ON wheels BEGIN SELECT raise(ABORT, 'planted'); END");
  }));
  EXPECT_THAT(Succeed(assignment).ToString(), HasSubstr("planted"));
  EXPECT_EQ(Job().state(), v1::Job::RUNNING);
  EXPECT_EQ(Must(ReadJob(*database, 1)).attempts(0).state(), v1::Attempt::RUNNING);
}

}  // namespace
}  // namespace wheelfarm
