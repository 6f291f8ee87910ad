fn main() -> std::process::ExitCode {
    fanpipe_producer::main()
}
