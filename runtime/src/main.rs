fn main() -> std::process::ExitCode {
    lockgate::main(lockgate::built_in_plugins())
}
