#include <stdlib.h>

#include "command.h"
#include "files/image.h"
#include "message.h"

static void print_format(const char *format, const char *library, const char *wanted) {
  printf("%-17s %s%s\n", format, library ? "" : "no: built without ", library ? library : wanted);
}

static void print_gpus(void) {
  int count;
  poolkit_error error;
  if (poolkit_cuda_device_count(&count, &error) == POOLKIT_OK) {
    printf("CUDA              %d device%s\n", count, count == 1 ? "" : "s");
  } else {
    printf("CUDA              no: %s\n", error.message);
  }
}

static int show_info(const arguments *given) {
  (void)given;
  const char *isa = poolkit_isa();
  printf("version           %s\n", poolkit_version());
  printf("instruction set   %s\n", isa ? isa : "none");
  fputs("available        ", stdout);
  for (size_t i = 0; poolkit_available_isa(i); i++) printf(" %s", poolkit_available_isa(i));
  for (size_t i = 0; poolkit_kernel_name(i); i++)
    printf("%s %s",
           i == 0  ? "\nkernels          "
           : i % 4 ? ""
                   : "\n                 ",
           poolkit_kernel_name(i));
  printf("\nthreads           %d (%s)\n", poolkit_default_threads(),
         poolkit_has_openmp() ? "OpenMP" : "built without OpenMP");
  print_gpus();
  print_format("PNG", PNG_LIBRARY, "libpng");
  print_format("JPEG", JPEG_LIBRARY, "libjpeg");
  if (isa) return STATUS_OK;
  say("POOLKIT_ISA is '%s', which names no instruction set", getenv("POOLKIT_ISA"));
  return STATUS_FAILED;
}

const command info_command = {
    .name = "info",
    .summary = "Show the instruction sets, kernels, threads, GPUs and image formats of this build",
    .run = show_info,
};
