fn main() -> std::process::ExitCode {
    seat_authority::main()
}
