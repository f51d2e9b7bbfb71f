# Cross-compiles for macOS on Arm with zig's C compiler, which must be on PATH as python-zig.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
find_program(ZIG python-zig REQUIRED)
set(CMAKE_C_COMPILER ${ZIG} cc -target aarch64-macos)
set(CMAKE_C_ARCHIVE_CREATE "${ZIG} ar --format=darwin qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_INSTALL_NAME_TOOL false)  # CMake insists on one, which only installing uses
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
