fn main() -> std::process::ExitCode {
    kilter::run()
}
