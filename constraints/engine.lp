% The interface of the rule packs: the facts that trafficopt supplies, and the predicates that it reads.
% docs/rules.md explains each. A case C is one edited segment, junction, through movement or one-way run.

% The scenario
#defined given/2. #defined have/1. #defined off/1.

% A segment. `ahead` is the direction of the edit, and `back` the opposite one.
#defined street/1. #defined kind/2. #defined name/2. #defined class/2. #defined design_class/2. #defined speed_kph/2.
#defined ahead_before/2. #defined back_before/2. #defined ahead/2. #defined back/2.
#defined lanes_known/1. #defined width_cm/2. #defined alternating/1. #defined new_lane_permitted/1.
#defined link/1. #defined roundabout/1. #defined divided/1. #defined tram/1. #defined cycle_lane/1.
#defined bus_lanes/2. #defined bus_ahead/1. #defined bus_back/1. #defined bus_stop/1. #defined school/1.
#defined in_ztl/1. #defined in_pedestrian_area/1. #defined protected/1. #defined outside_area/1. #defined via_restriction/1.

% A segment that an edit closes to `all_traffic` or `through_traffic`, or on which it changes only the speed limit
#defined closure/2. #defined speed_edit/1. #defined raised_speed_kph/2.

% A segment of an edit to bus lanes, with the number that it gains in both directions; negative for a removal
#defined new_bus_lanes/2.

% What an edit changes at junctions. Its `street` and `edited_junction` cases have these.
#defined turn_banned/1. #defined turn_allowed/1. #defined arrows_changed/1. #defined bay_added/1.
#defined signal_added/1. #defined signal_removed/1. #defined signal_retimed/1. #defined priority_changed/1.
#defined roundabout_built/1.

% A segment of an edit that changes only junctions, and the approach at the end of its `ahead` direction
#defined junction_edit/1. #defined new_arrows/1. #defined arrows_known/1. #defined new_bays/2.

% A junction whose control, turn bans or turn lanes an edit changes
#defined edited_junction/1. #defined tram_junction/1. #defined control_known/1. #defined ring_lanes/2.
#defined roundabout_permitted/1. #defined roundabout_forbidden/1. #defined diameter_cm/2. #defined no_pedestrian_crossing/1.
#defined approaches/2. #defined entering_vph/2. #defined minor_vph/2. #defined minor_lanes/2.

% A U-turn that opens because a movement with the same entry or exit is banned
#defined new_u_turn/1.

% A junction at which a direction opens or closes, or a movement is banned
#defined junction/1. #defined entries_before/2. #defined exits_before/2. #defined entries/2. #defined exits/2.
#defined new_dead_ends/2. #defined bus_turns_lost/2.

% The movement through a junction along one street
#defined through/1. #defined lanes_in/2. #defined lanes_out/2. #defined dropped_before/2. #defined side_lanes/2.
#defined main_junctions/2. #defined made_one_way/2.

% A one-way run of a street that meets a run in the opposite direction
#defined run/1. #defined blocks/2. #defined length_m/2. #defined new_flips/2. #defined street_ends/2.

% The exploration state
#defined offer/5. #defined saving/2. #defined recent/2. #defined stuck/0.

% What packs declare and derive
#defined rule/2. #defined citation/3. #defined message/2. #defined needs/2. #defined missing/2. #defined default/2.
#defined essential/1. #defined violation/2. #defined figure/3. #defined site_check/2. #defined cap/3.
#defined traffic_cap/3. #defined priority/2. #defined suggest/3.

limit(Name,V) :- given(Name,V).
limit(Name,V) :- default(Name,V), not given(Name,_).

#show.
