"""Imitates what lscpu and nvidia-smi print, in their real layouts."""

OLD_LSCPU = """$ lscpu
Architecture:        x86_64
Model name:          Intel(R) Xeon(R) CPU E5-2680 0 @ 2.70GHz
Flags:               fpu vme de pse tsc msr mmx fxsr sse sse2 ht pni ssse3 cx16 sse4_1 sse4_2 popcnt xsave avx lahf_lm
"""

NEW_LSCPU = """Architecture:            x86_64
  CPU op-mode(s):        32-bit, 64-bit
  Model name:            AMD EPYC 7B13
    Flags:               fpu vme de pse tsc msr mmx fxsr sse sse2 ht pni ssse3 f
                         ma cx16 sse4_1 sse4_2 movbe popcnt xsave avx f16c av
                         x2 bmi1 bmi2 abm lahf_lm
Caches (sum of all):
  L1d:                   64 KiB (2 instances)
"""


def nvidia_smi(name, driver="550.54.14"):
    return f"""+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI {driver}              Driver Version: {driver}      CUDA Version: 12.4     |
|-----------------------------------------+------------------------+----------------------+
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|=========================================+========================+======================|
|   0  {name:<30} Off |   00000000:01:00.0 Off |                  Off |
|  0%   36C    P8             12W /  450W |       1MiB /  24564MiB |      0%      Default |
+-----------------------------------------+------------------------+----------------------+
|    0   N/A  N/A      1234      G   /usr/lib/xorg/Xorg                              4MiB |
"""
