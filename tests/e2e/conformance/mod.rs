//! What holds on every host. To add a host, implement `Host` for its driver and add a line to `hosts!`.

mod endings;
mod failures;
mod races;
mod recovery;

/// Makes a test of each scenario, which is a function generic over the host. One left out is dead code, and warns.
macro_rules! scenarios {
    ($host:ty; $($module:ident: [$($scenario:ident,)*])*) => {$($(
        #[test]
        fn $scenario() {
            super::$module::$scenario::<$host>();
        }
    )*)*};
}

macro_rules! hosts {
    ($($name:ident: $host:ty,)*) => {$(
        mod $name {
            scenarios! {
                $host;
                endings: [
                    an_agent_gets_turns_until_its_check_passes,
                    a_goal_on_a_busy_agent_counts_from_the_turn_that_ends_next,
                    a_check_that_passes_already_still_gives_a_turn_and_a_warning,
                    an_agent_that_only_answers_is_stuck_after_two_turns,
                    tool_calls_that_change_nothing_are_stuck,
                    the_turn_budget_ends_the_goal_as_limited,
                    a_pass_on_the_last_permitted_turn_is_met,
                    the_token_budget_counts_new_input_and_output_since_set,
                    a_turn_that_overruns_its_tokens_is_interrupted_and_checked_once_more,
                    a_turn_that_overruns_its_time_can_still_meet_the_goal,
                    a_last_line_that_gives_up_is_blocked_and_can_be_resumed,
                    a_blocked_report_takes_effect_at_the_next_stop_even_if_the_check_would_pass,
                    saying_done_never_overrules_a_check,
                    without_a_check_the_agents_report_decides,
                    the_same_goal_again_changes_nothing,
                    an_agent_cannot_shed_a_goal_from_its_shell,
                    each_check_runs_in_its_own_agents_folder,
                ]
                failures: [
                    a_persons_interrupt_pauses_the_goal_until_resume,
                    failed_turns_are_retried_and_are_no_step_towards_stuck,
                    a_revoked_login_breaks_the_goal_at_once,
                    a_usage_limit_waits_for_its_reset_time_across_a_restart,
                    a_usage_limit_that_has_reset_carries_on_by_itself,
                    a_check_that_cannot_start_spends_no_turn,
                ]
                races: [
                    clearing_stops_the_running_check,
                    pausing_stops_the_running_check_and_resume_checks_first,
                    replacing_stops_the_running_check,
                    editing_stops_the_running_check_and_runs_the_new_one,
                    deleting_the_agent_stops_the_running_check,
                    a_persons_turn_stops_the_running_check_and_its_end_is_checked,
                    a_pass_that_comes_while_the_check_is_being_stopped_changes_nothing,
                    pause_lets_the_turn_finish_and_nothing_follows_even_after_a_restart,
                    clear_lets_the_turn_finish_and_nothing_follows,
                ]
                recovery: [
                    a_crash_after_the_check_gives_one_continuation,
                    a_crash_before_the_send_gives_one_continuation,
                    a_crash_after_the_send_gives_one_continuation,
                    a_continuation_that_ran_to_its_end_during_the_crash_is_not_sent_again,
                    a_check_dies_with_a_killed_service_and_runs_again,
                    a_check_cut_short_by_a_clean_stop_is_no_failure,
                    of_several_turns_that_ended_while_down_only_the_last_is_checked,
                    restarts_count_nothing_twice,
                    an_agent_deleted_while_down_has_its_goal_cleared,
                ]
            }
        }
    )*};
}

hosts! {
    agent: lookout_tests::Daemon,
    agent_earlier: lookout_tests::Daemon<true>,
    codex: lookout_tests::Codex,
    jsonl: lookout_tests::Jsonl,
    opencode: lookout_tests::OpenCode,
}
