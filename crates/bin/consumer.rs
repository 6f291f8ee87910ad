fn main() -> std::process::ExitCode {
    fanpipe_consumer::main()
}
