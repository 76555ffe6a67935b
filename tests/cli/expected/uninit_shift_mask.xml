<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>uninit_shift_mask</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>uninit_shift_mask</obj><fn>main</fn><file>uninit_shift_mask.c</file><line>18</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>uninit_shift_mask</obj><fn>main</fn><file>uninit_shift_mask.c</file><line>21</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>uninit_shift_mask</obj><fn>main</fn><file>uninit_shift_mask.c</file><line>24</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>uninit_shift_mask</obj><fn>main</fn><file>uninit_shift_mask.c</file><line>27</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>uninit_shift_mask</obj><fn>main</fn><file>uninit_shift_mask.c</file><line>30</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
