"""What encoders and estimators share: parameter checks, threads, padding and progress."""
