#include "tensorflow/core/platform/cpu_features.h"

namespace minitf {

const char* CompiledCpuFeatures() {
  return ""
#ifdef __SSE4_2__
         "SSE4.2 "
#endif
#ifdef __AVX__
         "AVX "
#endif
#ifdef __AVX2__
         "AVX2 "
#endif
#ifdef __FMA__
         "FMA "
#endif
#ifdef __AVX512F__
         "AVX512F "
#endif
      ;
}

}  // namespace minitf
