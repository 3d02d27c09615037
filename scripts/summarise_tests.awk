# Reads GoogleTest logs, each ending in "[   EXIT   ] status". Prints the failed tests' output, the
# skipped tests with their reasons, and the totals. Exits with 1 unless the run was a success.

FNR == 1 { output = ""; took = ""; passed_before = passed; failed_before = failed }

/\[ RUN      \] / { name = $NF; output = ""; running = 1 }
running && /\[       OK \] / { passed++; running = 0; output = "" }
running && /\[  SKIPPED \] / { skipped++; running = 0; print "skipped " name ": " reason }
{ output = output $0 "\n" }
/./ { reason = $0 }
running && /\[  FAILED  \] / { failed++; running = 0; printf "%s", output }
/^\[==========\] .* ran\. / { took = " in " substr($(NF - 2), 2) " ms" }

/\[   EXIT   \] / {
  if (running || ($NF != 0 && failed == failed_before)) {
    failed++
    printf "%s%s_tests ended early, with status %s\n", output, FILENAME, $NF
  }
  running = 0
  printf "%s: %d ok%s\n", FILENAME, passed - passed_before, took
}

END {
  printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
  exit failed > 0 || passed + skipped == 0
}
