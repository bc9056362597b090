// Limits the profile that a worker reports, since it is stored and sent with its job.
#pragma once

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Returns a copy of under 40 KB with printable text, and with numbers that are not negative and can be summed. It has
// no `cache_miss_reason`, which is the coordinator's to give.
v1::BuildProfile BoundedProfile(const v1::BuildProfile& reported);

}  // namespace wheelfarm
