#pragma once

#include <absl/strings/str_cat.h>

#include <map>
#include <string>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// The workers that the coordinator can start by itself, through Slurm.
struct AutoscalerState {
  bool Helps(const v1::Job& job) const { return job.needs().memory_mb() <= memory_mb && !unfit.contains(job.id()); }

  // For a job that lacks a worker.
  std::string NoteFor(const v1::Job& job) const {
    if (Helps(job)) return note;
    if (unfit.contains(job.id())) return "the last worker from Slurm could not take it (" + unfit.at(job.id()) + ")";
    return absl::StrCat("a worker from Slurm gets ", memory_mb, " MB of the ", job.needs().memory_mb(),
                        " needed; raise memory_mb in the coordinator's [slurm]");
  }

  // Of each.
  int64_t memory_mb = 0;
  // How things stand.
  std::string note;
  // By job: why the last one did not take it.
  std::map<int64_t, std::string> unfit;
};

}  // namespace wheelfarm
