fn main() -> std::process::ExitCode {
    fanpipe_device::main()
}
