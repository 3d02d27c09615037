# Reads GoogleTest and pytest logs, each ending in "[   EXIT   ] status". Prints the failed tests'
# output, the skipped tests with their reasons, and the totals. Exits with 1 unless all went well.

FNR == 1 { output = ""; took = ""; passed_before = passed; failed_before = failed }

/\[ RUN      \] / { name = $NF; output = ""; running = 1 }
running && /\[       OK \] / { passed++; running = 0; output = "" }
running && /\[  SKIPPED \] / { skipped++; running = 0; print "skipped " name ": " reason }
{ output = output $0 "\n" }
/./ { reason = $0 }
running && /\[  FAILED  \] / { failed++; running = 0; printf "%s", output }
/^\[==========\] .* ran\. / { took = " in " substr($(NF - 2), 2) " ms" }

/^SKIPPED \[[0-9]+\] / { print "skipped " substr($0, 9) }
/^[0-9]+ (passed|failed|skipped|error).* in [0-9.]+s/ {
  for (i = 1; i < NF; i++) {
    if ($(i + 1) ~ /^passed/) passed += $i
    if ($(i + 1) ~ /^skipped/) skipped += $i
    if ($(i + 1) ~ /^(failed|error)/) failed += $i
    if ($i == "in") took = " in " int($(i + 1) * 1000) " ms"
  }
  if (failed > failed_before) printf "%s", output
}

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
