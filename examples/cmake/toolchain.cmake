# cmake -B build/aarch64 --toolchain toolchain.cmake -DTRIPLE=aarch64-linux-gnu
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${TRIPLE}-gcc)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TRIPLE)
set(CMAKE_CROSSCOMPILING_EMULATOR trapbox run)
