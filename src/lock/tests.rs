//! What needs a stamp to be forged. The host tests use real processes for the rest.

use super::*;

/// A held lock, whose stamp is then edited, and the answer that a second contender gets.
fn contend_after(edit: impl Fn(&mut serde_json::Value)) -> Result<usize, Code> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lock");
    let _held = Lock::acquire(&path, 0o600, Span::seconds(0), |_| {}).unwrap();
    let mut stamp = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut stamp);
    fs::write(&path, stamp.to_string()).unwrap();
    Lock::acquire(&path, 0o600, Span::seconds(0), |_| {}).map_err(|error| error.code)?;
    Ok(fs::read_dir(folder.path()).unwrap().count())
}

#[test]
fn a_pid_that_another_process_now_has_is_dead() {
    assert_eq!(contend_after(|_| {}), Err(Code::LockTimeout));
    assert_eq!(contend_after(|stamp| stamp["processes"][0]["start_time"] = 1.into()), Ok(2));
}

#[test]
fn a_dead_stamp_from_another_boot_or_namespace_or_descriptor_proves_nothing() {
    for (field, value) in
        [("/world/boot_id", "other".into()), ("/world/pid_namespace", 1.into()), ("/byte", serde_json::json!(7))]
    {
        let edit = |stamp: &mut serde_json::Value| {
            stamp["processes"][0]["start_time"] = 1.into();
            *stamp.pointer_mut(field).unwrap() = value.clone();
        };
        assert_eq!(contend_after(edit), Err(Code::LockTimeout), "{field}");
    }
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_damage_to_a_stamp_takes_a_lock_from_its_living_holder_or_keeps_a_free_one(
        damage in crate::fuzz::damaged(&[r#"{"seat_lock":1,"byte":7,"world":{"boot_id":"b","pid_namespace":1},"processes":[{"pid":1,"start_time":2}]}"#]),
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let acquire = || Lock::acquire(file.path(), 0o600, Span::seconds(0), |_| {});
        file.as_file().lock().and_then(|()| fs::write(file.path(), damage)).unwrap();
        proptest::prop_assert!(acquire().is_err());
        file.as_file().unlock().unwrap();
        proptest::prop_assert!(acquire().is_ok());
    }
}
