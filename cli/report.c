#include "report.h"

#include "message.h"

bool print_report(const arguments *given, poolkit_status status, poolkit_report *report,
                  const poolkit_error *error) {
  if (status != POOLKIT_OK) return FAIL("%s", error->message);
  if (option_value(given, "--json")) {
    puts(report->json);
  } else {
    fputs(report->text, stdout);
  }
  poolkit_report_free(report);
  return true;
}
