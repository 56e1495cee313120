import signal

# A shell starts a background job with SIGINT ignored, and its children would inherit that. A
# handler is not inherited, so the processes of these tests can then be interrupted.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
