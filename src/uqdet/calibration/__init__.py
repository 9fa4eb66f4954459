"""The Calibrator. A loaded one needs only `calibrator`, `fitted`, `parts` and `features`, which import no pandas."""
